# On onnx, InvalidArgument: [ONNXRuntimeError] : 2 : INVALID_ARGUMENT : Non-zero status code returned while
# running ScatterND node. Name:'node_ScatterND_13' Status Message: updates tensor should have shape equal ...
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
import torch

def fn(x1, indices0_1, values1):
    return x1.index_put_([indices0_1], values1)

def inputs():
    x1 = torch.tensor([1.0])
    indices0_1 = torch.zeros([0], dtype=torch.int64)
    values1 = torch.tensor(1.0)
    return x1, indices0_1, values1

class Model(torch.nn.Module):
    def forward(self, x1, indices0_1, values1):
        return fn(x1, indices0_1, values1)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
