# On onnx, output is 1, expected nan
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
from math import nan
import torch

def fn(x, out):
    return torch.clamp(x, 1, nan, out=out)

def inputs():
    x = torch.tensor(1.0, dtype=torch.float64)
    out = torch.tensor(1.0, dtype=torch.float64)
    return x, out

class Model(torch.nn.Module):
    def forward(self, x, out):
        return fn(x, out)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
