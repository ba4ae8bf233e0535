# On compiled, output[0] is inf, expected 356.901 (2 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.acosh(x)

def inputs():
    x = torch.tensor([5e+154, 5e+154], dtype=torch.float64)
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.7e-12, equal_nan=True)
