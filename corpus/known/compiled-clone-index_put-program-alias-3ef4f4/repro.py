# On compiled, output shares memory with x0, and in eager it is a new tensor
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, indices0_0, values0):
    t0 = x0.index_put_([indices0_0], values0)
    return torch.clone(x0)

def inputs():
    x0 = torch.tensor([1.0])
    indices0_0 = torch.tensor(0, dtype=torch.int64)
    values0 = torch.tensor(1.0)
    return x0, indices0_0, values0

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
