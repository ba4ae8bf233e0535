# On onnx, output is -46.0517, expected nan
# Seen with torch 2.14.1+cu130, onnxscript 0.7.2, onnxruntime 1.32.0 on AVX512.
from math import nan
import torch

def fn(x, target):
    return torch.nn.functional.cross_entropy(x, target)

def inputs():
    x = torch.tensor([[1.0, 1.0, nan]], dtype=torch.float64)
    target = torch.tensor([1], dtype=torch.int64)
    return x, target

class Model(torch.nn.Module):
    def forward(self, x, target):
        return fn(x, target)

program = torch.onnx.export(Model().eval(), inputs(), verbose=False)
tested = lambda *args: program(*args)[0]
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
