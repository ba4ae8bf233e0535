# On eager, output is 0, expected 1; off by 1 (100%), rounding explains 1.9e-06
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, other):
    return torch.igamma(x, other)

def inputs():
    x = torch.tensor(1e-39)
    other = torch.tensor(1.0)
    return x, other

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.9e-06, equal_nan=True)
