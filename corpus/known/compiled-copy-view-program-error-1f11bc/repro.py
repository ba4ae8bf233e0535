# On compiled, AssertionError: incorrect out shape after application of ViewMeta sequence: (1,) (actual) vs
# (1, 1) (expected)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x2, view2):
    t0 = x2.view(torch.float32)
    t1 = view2.copy_(view2)
    return t0

def inputs():
    x2_memory = torch.tensor([1.0])
    x2 = x2_memory.as_strided([1, 1], [1, 1])
    view2 = x2_memory.as_strided([1], [1])
    return x2, view2

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
