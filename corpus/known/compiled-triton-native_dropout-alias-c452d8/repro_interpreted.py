# On compiled-triton, output 0 shares memory with input, and in eager it is a new tensor
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x):
    return torch.native_dropout(x, 0.0, True)

def inputs():
    x = torch.tensor(1.0)
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out[0].untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
