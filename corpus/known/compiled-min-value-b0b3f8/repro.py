# On compiled, output is 1, expected 95
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.min(x)

def inputs():
    x = torch.full([8], 95, dtype=torch.uint8)
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0)
