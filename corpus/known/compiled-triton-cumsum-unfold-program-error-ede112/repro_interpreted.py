# On compiled-triton, RuntimeError: While executing unfold, functionalization encountered a tensor being
# mutated that has internal overlap. When using torch.compile (or running functionalization directly), ...
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x0):
    t0 = x0.unfold(0, 2, 1)
    return t0.cumsum_(0)

def inputs():
    x0 = torch.tensor([1.0, 2.0])
    return (x0,)

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
