# On onnx, output is 0, expected nan
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
from math import nan
import torch

def fn(x, other, out):
    return torch.atan2(x, other, out=out)

def inputs():
    x = torch.tensor(1.0)
    other = torch.tensor(nan)
    out = torch.tensor(1.0)
    return x, other, out

class Model(torch.nn.Module):
    def forward(self, x, other, out):
        return fn(x, other, out)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e-38, equal_nan=True)
