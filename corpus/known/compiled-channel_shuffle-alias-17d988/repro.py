# On compiled, output shares memory with self, and in eager it is a new tensor
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.channel_shuffle(x, 1)

def inputs():
    x = torch.tensor([[[1.0]]])
    return (x,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def shares_memory(function):
    out = function(*(args := inputs()))
    return out.untyped_storage().data_ptr() == args[0].untyped_storage().data_ptr()

assert shares_memory(tested) == shares_memory(fn)
