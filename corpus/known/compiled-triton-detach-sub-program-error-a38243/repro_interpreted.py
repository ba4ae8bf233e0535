# On compiled-triton, AssertionError: incorrect out shape after application of ViewMeta sequence: (1,)
# (actual) vs () (expected)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x1, view1):
    t0 = view1.sub_(3)
    return torch.detach(x1)

def inputs():
    x1_memory = torch.tensor([1.0])
    x1 = x1_memory.as_strided([], [])
    view1 = x1_memory.as_strided([1], [1])
    return x1, view1

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
