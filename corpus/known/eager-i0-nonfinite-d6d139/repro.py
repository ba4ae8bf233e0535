# On eager, output is inf, expected 5.13924e+37
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.i0(x)

def inputs():
    x = torch.tensor(90.0)
    return (x,)

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e+33, equal_nan=True)
