# On eager, output is nan, expected -3.91923e-11
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.special.airy_ai(x)

def inputs():
    x = torch.tensor(-1e+38)
    return (x,)

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
