# On compiled, RuntimeError: setStorage: sizes [1, 4], strides [4, 1], storage offset 0, and itemsize 4
# requiring a storage size of 16 are out of bounds for storage of size 8
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0):
    t0 = torch.ops.aten.view.dtype(x0, torch.int16)
    t1 = torch.ops.aten.transpose_.default(x0, 0, 1)
    return t0

def inputs():
    x0 = torch.tensor([[1.0, 2.0]])
    return (x0,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
