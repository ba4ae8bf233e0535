# On eager, output[2] is inf, expected 2.24481e+38 (1 of 32 elements are wrong)
# Seen with torch 2.11.0+cu130 on AVX512.
import torch

def fn(x):
    return torch.cosh(x)

def inputs():
    x = torch.ones([32])
    x[2] = 89.0
    return (x,)

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=5.1e+33, equal_nan=True)
