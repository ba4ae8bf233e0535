# On compiled, output is a new tensor, and in eager it shares memory with x4
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x4, index4, source4):
    t0 = x4.index_add_(1, index4, source4)
    t1 = torch.chunk(t0, 1)
    return t1[0]

def inputs():
    x4 = torch.tensor([[1.0]])
    index4 = torch.tensor([0], dtype=torch.int64)
    source4 = torch.tensor([[1.0]])
    source4.requires_grad_()
    return x4, index4, source4

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
