# On compiled, output shares memory with x1, and in eager it is a new tensor
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x1):
    return torch.add(x1, 0)

def inputs():
    x1 = torch.tensor(1.0)
    return (x1,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
