# On compiled, RuntimeError: shape '[1]' is invalid for input of size 2
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, view0, other2):
    t0 = x0.mul_(other2)
    return view0.view([1])

def inputs():
    x0_memory = torch.tensor([1.0, 1.0])
    x0 = x0_memory.as_strided([2], [1])
    view0 = x0_memory.as_strided([1], [1], 1)
    other2 = torch.tensor([1.0, 2.0])
    return x0, view0, other2

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
