# On compiled, output is 1, expected 0.999512
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, other):
    return torch.nextafter(x, other)

def inputs():
    x = torch.tensor(1.0, dtype=torch.float16)
    other = torch.tensor(-1.0, dtype=torch.float16)
    return x, other

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
