# On eager, output[16] is inf, expected 103.395 (2 of 32 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.special.scaled_modified_bessel_k0(x)

def inputs():
    x = torch.ones([32])
    x[6] = 1e-44
    x[16] = 1e-45
    return (x,)

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0.00015, equal_nan=True)
