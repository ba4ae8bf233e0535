# On compiled, output shares memory with x0, and in eager it is a new tensor
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0):
    t0 = torch.split_with_sizes(x0, [3, 3], 2)
    return torch.cat([t0[0], t0[1]], 2)

def inputs():
    x0 = torch.arange(1, 7).to(torch.float32).reshape([1, 1, 6])
    return (x0,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
