# On compiled-dynamic, output is int64, expected int32
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x0, mat2_0):
    return torch.bmm(x0, mat2_0)

def inputs():
    x0 = torch.zeros([0, 1, 2], dtype=torch.int32)
    mat2_0 = torch.zeros([0, 2, 2], dtype=torch.int32)
    return x0, mat2_0

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=True, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
