# On compiled-triton, IndexError: list index out of range
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x3):
    return torch.ops.aten.unsqueeze_.default(x3, 0)

def inputs():
    x3 = torch.tensor(1.0)
    return (x3,)

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
