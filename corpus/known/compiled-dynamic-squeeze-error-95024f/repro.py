# On compiled-dynamic, AssertionError: Guard failed on the same frame it was created. This is a bug - please
# create an issue.Guard fail reason: 43/2: 2 <= c0_x.size()[0]  #   # <cases>:2 in cases (user code shown ...
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.ops.aten.squeeze_.dim(x, 0)

def inputs():
    x = torch.tensor([[1.0, 2.0]])
    return (x,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=True, fullgraph=True)
tested(*inputs())
