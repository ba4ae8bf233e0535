# On compiled, output 1 is bool, expected float32
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.native_dropout(x, 0.5, True)

def inputs():
    x = torch.zeros([0])
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())[1]
actual = tested(*inputs())[1]
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
