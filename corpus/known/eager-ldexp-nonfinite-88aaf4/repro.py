# On eager, output is nan, expected 0
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, other):
    return torch.ldexp(x, other)

def inputs():
    x = torch.tensor(0, dtype=torch.int16)
    other = torch.tensor(137, dtype=torch.int16)
    return x, other

tested = fn
actual = tested(*inputs())
expected = torch.tensor(0.0, dtype=torch.float64).to(torch.float32)  # worked out in float64
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e-38, equal_nan=True)
