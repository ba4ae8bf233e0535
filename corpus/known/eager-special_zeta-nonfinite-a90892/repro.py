# On eager, output is -inf, expected 1.1659e+100
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, other):
    return torch.special.zeta(x, other)

def inputs():
    x = torch.tensor(323, dtype=torch.int16)
    other = torch.tensor(-0.51)
    return x, other

tested = fn
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=9.6e+95, equal_nan=True)
