# On eager, output is 8.99916, expected 8.99995; off by 0.00079 (8.8e-05 of it), rounding explains 0.00014
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, n):
    return torch.special.shifted_chebyshev_polynomial_u(x, n)

def inputs():
    x = torch.tensor(1e-07)
    n = torch.tensor(8, dtype=torch.int64)
    return x, n

tested = fn
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0.00015, equal_nan=True)
