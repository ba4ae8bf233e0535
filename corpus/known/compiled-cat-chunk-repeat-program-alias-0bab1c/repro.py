# On compiled, output 1 shares memory with tensors1_1, and in eager it is a new tensor
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(tensors0_1, tensors1_1):
    t0 = torch.cat([tensors0_1, tensors1_1])
    t1 = torch.chunk(t0, 2)
    t2 = torch.neg(t1[0])
    t3 = t1[1].repeat([1])
    return (t2, t3)

def inputs():
    tensors0_1 = torch.zeros([0])
    tensors1_1 = torch.tensor([1.0, 2.0])
    return tensors0_1, tensors1_1

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out[1].untyped_storage().data_ptr() == args[1].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
