# On compiled, output 0 shares memory with input, and in eager it is a new tensor
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.native_dropout(x, 0.5, False)

def inputs():
    x = torch.tensor(1.0)
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out[0].untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
