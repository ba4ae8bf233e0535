# On compiled-triton, output shares memory with x1, and in eager it is a new tensor
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x1, src2):
    t0 = x1[:0]
    t1 = t0.copy_(src2)
    return torch.cat([x1])

def inputs():
    x1 = torch.tensor([1.0])
    src2 = torch.tensor(1.0)
    return x1, src2

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
