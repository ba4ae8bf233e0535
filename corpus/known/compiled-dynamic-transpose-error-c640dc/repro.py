# On compiled-dynamic, AssertionError: Guard failed on the same frame it was created. This is a bug - please
# create an issue.Guard fail reason: 121/2: c0_x.stride()[1] == c0_x.size()[0]  # (unknown source ...
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.ops.aten.transpose_.default(x, 1, 0)

def inputs():
    x = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    return (x,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=True, fullgraph=True)
tested(*inputs())
