# On compiled, output is a new tensor, and in eager it shares memory with x0
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, src0):
    t0 = x0.copy_(src0)
    t1 = torch.chunk(t0, 1)
    return t1[0]

def inputs():
    x0 = torch.tensor([1.0])
    src0 = torch.tensor(1.0)
    src0.requires_grad_()
    return x0, src0

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
