# On compiled, output is bool, expected uint8
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.any(x, 0)

def inputs():
    x = torch.tensor(1, dtype=torch.uint8)
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
