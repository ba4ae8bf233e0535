# On eager, output is 0.000219581, expected 0.000219608; off by 2.7e-08 (1.2e-04 of it), rounding explains
# 4.2e-10
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, other):
    return torch.special.gammaincc(x, other)

def inputs():
    x = torch.tensor(0.001)
    other = torch.tensor(1.0)
    return x, other

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=4.2e-10, equal_nan=True)
