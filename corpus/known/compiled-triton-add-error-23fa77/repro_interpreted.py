# On compiled-triton, TypeError: add() takes 2 positional arguments but 3 were given
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x):
    return torch.ops.aten.add.Scalar(x, 1, 0)

def inputs():
    x = torch.tensor(1.0)
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
