# On compiled-triton, output shares memory with x0, and in eager it is a new tensor
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x0):
    t0 = torch.split_with_sizes(x0, [4, 4], 1)
    return torch.stack([t0[0], t0[1]], 1)

def inputs():
    x0 = torch.arange(1, 9).to(torch.float32).reshape([1, 8])
    return (x0,)

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
