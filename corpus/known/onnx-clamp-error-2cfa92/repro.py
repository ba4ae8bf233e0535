# On onnx, RuntimeError: Cannot find a compatible OpOverload for aten.clamp with the provided arguments. Tried
# overloads:
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(x, out):
    return torch.clamp(x, -0.5, 1, out=out)

def inputs():
    x = torch.tensor(1.0)
    out = torch.tensor(1.0)
    return x, out

class Model(torch.nn.Module):
    def forward(self, x, out):
        return fn(x, out)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
