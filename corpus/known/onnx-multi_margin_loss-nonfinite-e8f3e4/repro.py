# On onnx, output is nan, expected 0
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
from math import nan
import torch

def fn(x, target):
    return torch.nn.functional.multi_margin_loss(x, target)

def inputs():
    x = torch.tensor([1.0, nan])
    target = torch.tensor(1, dtype=torch.int64)
    return x, target

class Model(torch.nn.Module):
    def forward(self, x, target):
        return fn(x, target)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e-38, equal_nan=True)
