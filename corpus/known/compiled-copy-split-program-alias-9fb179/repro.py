# On compiled, output is a new tensor, and in eager it shares memory with x2
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x2, src2):
    t0 = x2.copy_(src2)
    t1 = torch.split(t0, 1)
    return t1[0]

def inputs():
    x2 = torch.tensor([1.0])
    src2 = torch.tensor(1.0)
    src2.requires_grad_()
    return x2, src2

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
