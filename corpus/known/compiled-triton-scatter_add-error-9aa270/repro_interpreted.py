# On compiled-triton, ValueError: atomic_add does not support uint8
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x, index, src):
    return x.scatter_add_(0, index, src)

def inputs():
    x = torch.tensor(1, dtype=torch.uint8)
    index = torch.tensor(0, dtype=torch.int64)
    src = torch.tensor(1, dtype=torch.uint8)
    return x, index, src

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
