# On eager, output is 2.19311e-05, expected 2.19406e-05; off by 9.5e-09 (4.4e-04 of it), rounding explains
# 4.2e-11
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, other):
    return torch.igammac(x, other)

def inputs():
    x = torch.tensor(0.0001)
    other = torch.tensor(1.0)
    return x, other

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=4.2e-11, equal_nan=True)
