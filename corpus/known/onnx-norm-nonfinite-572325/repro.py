# On onnx, output is 1, expected nan
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX2.
from math import inf, nan
import torch

def fn(x1):
    return torch.norm(x1, inf, [0])

def inputs():
    x1 = torch.tensor([1.0, nan])
    return (x1,)

class Model(torch.nn.Module):
    def forward(self, x1):
        return fn(x1)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e-38, equal_nan=True)
