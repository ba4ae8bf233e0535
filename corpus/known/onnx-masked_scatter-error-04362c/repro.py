# On onnx, InvalidArgument: [ONNXRuntimeError] : 2 : INVALID_ARGUMENT : Non-zero status code returned while
# running ScatterND node. Name:'node_masked_scatter' Status Message: input tensor and indices tensor must ...
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, mask, source):
    return torch.masked_scatter(x, mask, source)

def inputs():
    x = torch.tensor(1.0)
    mask = torch.tensor(True, dtype=torch.bool)
    source = torch.tensor(1.0)
    return x, mask, source

class Model(torch.nn.Module):
    def forward(self, x, mask, source):
        return fn(x, mask, source)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
