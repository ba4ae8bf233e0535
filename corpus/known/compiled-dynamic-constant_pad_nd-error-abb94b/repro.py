# On compiled-dynamic, LoweringException: TypeError: Cannot convert expression to float
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, n0):
    return torch.constant_pad_nd(x0, [1, 1], n0)

def inputs():
    x0 = torch.tensor([1.0])
    return x0, 1

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=True, fullgraph=True)
tested(*inputs())
