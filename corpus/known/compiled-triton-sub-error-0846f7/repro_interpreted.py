# On compiled-triton, TypeError: sub() takes 3 positional arguments but 4 were given
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x1):
    return torch.ops.aten.sub.Scalar(x1, 1, 0)

def inputs():
    x1 = torch.tensor(1.0)
    return (x1,)

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
