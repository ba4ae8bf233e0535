# On compiled, output is 0, expected nan
# Seen with torch 2.14.1+cu130 on AVX2.
from math import nan
import torch

def fn(x):
    return torch.var(x, correction=0)

def inputs():
    x = torch.tensor(nan)
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e-38, equal_nan=True)
