# On compiled, output is a new tensor, and in eager it shares memory with x1
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, index1, source1):
    t0 = x1.index_add_(0, index1, source1)
    t1 = torch.split(x1, 1)
    return t1[0]

def inputs():
    x1 = torch.tensor([1.0])
    index1 = torch.tensor([0], dtype=torch.int64)
    source1 = torch.tensor([1.0])
    source1.requires_grad_()
    return x1, index1, source1

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
