# On compiled-triton, IndexError: Dimension out of range (expected to be in range of [-1, 0], but got -2)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x0, view0, mask1):
    t0 = view0.masked_fill_(mask1, 1)
    return torch.narrow(x0, -2, 0, 1)

def inputs():
    x0_memory = torch.tensor([1.0])
    x0 = x0_memory.as_strided([1, 1], [1, 1])
    view0 = x0_memory.as_strided([1, 1], [1, 1])
    mask1 = torch.tensor([[True]], dtype=torch.bool)
    return x0, view0, mask1

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
