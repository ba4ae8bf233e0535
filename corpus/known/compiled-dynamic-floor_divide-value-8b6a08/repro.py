# On compiled-dynamic, output is -0, expected -1; off by 1 (100%), rounding explains 1.6e-06
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, other):
    return torch.floor_divide(x, other)

def inputs():
    x = torch.tensor(1e-45)
    other = torch.tensor(-2.0)
    return x, other

tested = torch.compile(fn, dynamic=True, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.7e-06, equal_nan=True)
