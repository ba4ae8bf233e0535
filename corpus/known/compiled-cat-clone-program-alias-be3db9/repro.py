# On compiled, outputs 0 and 1 are the same memory, and in eager they are not
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0):
    t0 = torch.neg(x0)
    t1 = torch.clone(t0)
    t2 = torch.cat([t0])
    return (t1, t2)

def inputs():
    x0 = torch.tensor([1.0])
    return (x0,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out[1].data_ptr() == out[0].data_ptr()

assert shares_memory(tested) == shares_memory(fn)
