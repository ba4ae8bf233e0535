# On compiled-triton, RuntimeError: expand: the requested shape has too few dimensions!
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x, the_template):
    return torch.ops.aten.resize_as_.default(x, the_template)

def inputs():
    x = torch.tensor(1.0)
    the_template = torch.tensor([1.0])
    return x, the_template

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
