# On onnx, output is 1, expected 0
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
from math import nan
import torch

def fn(x, values):
    return torch.heaviside(x, values)

def inputs():
    x = torch.tensor(nan)
    values = torch.tensor(1.0)
    return x, values

class Model(torch.nn.Module):
    def forward(self, x, values):
        return fn(x, values)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
