# On onnx, output 0 is 1, expected nan
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
from math import nan
import torch

def fn(x3):
    return torch.aminmax(x3, dim=0)

def inputs():
    x3 = torch.tensor([1.0, nan])
    return (x3,)

class Model(torch.nn.Module):
    def forward(self, x3):
        return fn(x3)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = program
expected = fn(*[x.double() for x in inputs()])[0].to(torch.float32)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
