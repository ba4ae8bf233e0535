# On eager, output is -inf, expected -2.19524e+38
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.special.bessel_y1(x)

def inputs():
    x = torch.tensor(2.9e-39)
    return (x,)

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
