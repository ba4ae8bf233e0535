# On compiled, output is int64, expected int8
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(tensors0, tensors1):
    return torch.einsum('ij,jk->ik', [tensors0, tensors1])

def inputs():
    tensors0 = torch.tensor([[1, 2], [3, 4]], dtype=torch.int8)
    tensors1 = torch.tensor([[1], [2]], dtype=torch.int8)
    return tensors0, tensors1

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
