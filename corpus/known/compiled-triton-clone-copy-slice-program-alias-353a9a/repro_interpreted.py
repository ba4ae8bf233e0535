# On compiled-triton, output shares memory with x2, and in eager it is a new tensor
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x2, src3):
    t0 = x2[:-4]
    t1 = t0.copy_(src3)
    return torch.clone(t1)

def inputs():
    x2 = torch.arange(1, 9).to(torch.float32)
    src3 = torch.tensor(1.0)
    return x2, src3

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
