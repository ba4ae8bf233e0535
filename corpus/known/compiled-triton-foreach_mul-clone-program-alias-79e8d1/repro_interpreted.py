# On compiled-triton, output shares memory with self0_0, and in eager it is a new tensor
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(self0_0, self1_0):
    t0 = torch._foreach_mul_([self0_0, self1_0], -1)
    return torch.clone(self0_0)

def inputs():
    self0_0 = torch.tensor(1.0)
    self1_0 = torch.tensor(1.0)
    return self0_0, self1_0

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
