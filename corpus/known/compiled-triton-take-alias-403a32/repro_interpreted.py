# On compiled-triton, output shares memory with self, and in eager it is a new tensor
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x, index):
    return torch.take(x, index)

def inputs():
    x = torch.tensor(1.0)
    index = torch.tensor(0, dtype=torch.int64)
    return x, index

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
