# On eager, output is nan, expected 7.13624e+44
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.special.modified_bessel_k1(x)

def inputs():
    x = torch.tensor(1e-45)
    return (x,)

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.1e+39, equal_nan=True)
