# On compiled-triton, ValueError: atomic_add does not support int8
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x, index, source):
    return torch.index_add(x, 0, index, source)

def inputs():
    x = torch.tensor(1, dtype=torch.int8)
    index = torch.tensor([0], dtype=torch.int64)
    source = torch.tensor(1, dtype=torch.int8)
    return x, index, source

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
