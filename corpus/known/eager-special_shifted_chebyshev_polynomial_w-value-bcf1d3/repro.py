# On eager, output is -1, expected 11; off by 12 (109%), rounding explains 0.00013
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, n):
    return torch.special.shifted_chebyshev_polynomial_w(x, n)

def inputs():
    x = torch.tensor(0.99999994)
    n = torch.tensor(5, dtype=torch.int64)
    return x, n

tested = fn
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0.00013, equal_nan=True)
