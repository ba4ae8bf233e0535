# On compiled, output[2] is nan, expected 3 (1 of 4 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch

def fn(x1, other1):
    return torch.remainder(x1, other1)

def inputs():
    x1 = torch.tensor([1.0, 2.0, 3.0, 4.0])
    other1 = torch.tensor([1.0, 1.0, inf, 1.0])
    return x1, other1

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual[2], expected[2], equal_nan=True)
