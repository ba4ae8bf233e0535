# On compiled, output[1] is 0, expected 1e-12 (2 of 2 elements are wrong); off by 1e-12 (100%), rounding
# explains 2e-18
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x0):
    return torch.atanh(x0)

def inputs():
    x0 = torch.tensor([1e-12, 1e-12])
    return (x0,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.4e-18, equal_nan=True)
