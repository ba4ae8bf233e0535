# On eager, output is 102.009, expected 101.785; off by 0.22 (2.2e-03 of it), rounding explains 0.00015
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.special.scaled_modified_bessel_k0(x)

def inputs():
    x = torch.tensor(7e-45)
    return (x,)

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
