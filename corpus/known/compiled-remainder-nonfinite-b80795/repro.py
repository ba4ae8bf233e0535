# On compiled, output[0, 0] is nan, expected 1 (2 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
from math import inf
import torch

def fn(x, other):
    return torch.remainder(x, other)

def inputs():
    x = torch.tensor([[1.0], [2.0]])
    other = torch.tensor([[inf]])
    return x, other

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=4e-06, equal_nan=True)
