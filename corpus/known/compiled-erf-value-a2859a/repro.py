# On compiled, output[1] is 0, expected 1.12838e-21 (2 of 2 elements are wrong); off by 1.13e-21 (100%),
# rounding explains 2.2e-27
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.erf(x)

def inputs():
    x = torch.tensor([1e-21, 1e-21])
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.7e-27, equal_nan=True)
