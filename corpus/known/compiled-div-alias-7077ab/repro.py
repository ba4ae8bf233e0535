# On compiled, output shares memory with x2, and in eager it is a new tensor
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x2):
    return torch.div(x2, 1)

def inputs():
    x2 = torch.tensor(1.0)
    return (x2,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
