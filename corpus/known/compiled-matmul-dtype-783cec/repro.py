# On compiled, output is int64, expected uint8
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, other):
    return torch.matmul(x, other)

def inputs():
    x = torch.tensor([[[1, 2]]], dtype=torch.uint8)
    other = torch.tensor([[[1, 2], [3, 4]]], dtype=torch.uint8)
    return x, other

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
