# On compiled, output has shape [], expected [1]
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x2):
    return torch.any(x2, [])

def inputs():
    x2 = torch.tensor([1.0])
    return (x2,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.shape == expected.shape, (actual.shape, expected.shape)
