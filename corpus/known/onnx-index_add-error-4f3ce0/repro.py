# On onnx, InvalidArgument: [ONNXRuntimeError] : 2 : INVALID_ARGUMENT : Non-zero status code returned while
# running ScatterND node. Name:'node_ScatterND_11' Status Message: updates tensor should have shape equal ...
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x1, index1, source1):
    return torch.index_add(x1, 0, index1, source1)

def inputs():
    x1 = torch.tensor([1.0])
    index1 = torch.tensor(0, dtype=torch.int64)
    source1 = torch.tensor([1.0])
    return x1, index1, source1

class Model(torch.nn.Module):
    def forward(self, x1, index1, source1):
        return fn(x1, index1, source1)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
