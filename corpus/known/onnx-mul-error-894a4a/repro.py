# On onnx, AttributeError: 'float' object has no attribute 'dtype'
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
import torch

def fn(other0):
    return torch.mul(0.5, other0)

def inputs():
    other0 = torch.tensor(1.0)
    return (other0,)

class Model(torch.nn.Module):
    def forward(self, other0):
        return fn(other0)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
tested(*inputs())
