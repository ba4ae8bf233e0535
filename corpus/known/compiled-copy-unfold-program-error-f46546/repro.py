# On compiled, RuntimeError: While executing unfold, functionalization encountered a tensor being mutated that
# has internal overlap. When using torch.compile (or running functionalization directly), this is banned ...
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, src3):
    t0 = x0.unfold(0, 2, 1)
    return t0.copy_(src3)

def inputs():
    x0 = torch.tensor([1.0, 2.0])
    src3 = torch.tensor([1.0])
    return x0, src3

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
