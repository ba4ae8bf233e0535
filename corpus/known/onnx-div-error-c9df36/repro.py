# On onnx, RuntimeError: Cannot find a compatible OpOverload for aten.div with the provided arguments. Tried
# overloads:
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(other):
    return torch.div(-0.5, other)

def inputs():
    other = torch.tensor(1, dtype=torch.int64)
    return (other,)

class Model(torch.nn.Module):
    def forward(self, other):
        return fn(other)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
