# On compiled-triton, output 0 is 0, expected nan
# Seen with torch 2.14.1+cu130 on AVX512.
from math import nan
import torch
import difftest.backends.triton.h100

def fn(x):
    return torch.var_mean(x, correction=0)

def inputs():
    x = torch.tensor(nan)
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
expected = fn(*[x.double() for x in inputs()])[0].to(torch.float32)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, equal_nan=True)
