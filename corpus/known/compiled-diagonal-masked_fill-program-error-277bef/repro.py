# On compiled, RuntimeError: diagonal dimensions cannot be identical -1, 0
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, view0, mask1):
    t0 = view0.masked_fill_(mask1, 1)
    return torch.diagonal(x0, 0, -1, 0)

def inputs():
    x0_memory = torch.tensor([1.0])
    x0 = x0_memory.as_strided([1, 1], [1, 1])
    view0 = x0_memory.as_strided([1], [1])
    mask1 = torch.tensor([True], dtype=torch.bool)
    return x0, view0, mask1

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
