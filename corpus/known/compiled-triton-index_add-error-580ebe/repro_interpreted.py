# On compiled-triton, LoweringException: AssertionError: Expected len(new_size) == len(old_size)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x0, index0, source0):
    return x0.index_add_(0, index0, source0)

def inputs():
    x0 = torch.tensor([1.0])
    index0 = torch.tensor(0, dtype=torch.int64)
    source0 = torch.tensor([1.0])
    return x0, index0, source0

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
