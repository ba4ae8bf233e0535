# On eager, output is 0, expected 0.000100511; off by 0.000101 (100%), rounding explains 1.9e-06
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.polygamma(7, x)

def inputs():
    x = torch.tensor(10.0, dtype=torch.float16)
    return (x,)

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
