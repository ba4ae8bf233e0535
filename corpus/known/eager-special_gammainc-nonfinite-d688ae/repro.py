# On eager, output is nan, expected 0
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, other):
    return torch.special.gammainc(x, other)

def inputs():
    x = torch.tensor(1e+38)
    other = torch.tensor(1e+19)
    return x, other

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e-38, equal_nan=True)
