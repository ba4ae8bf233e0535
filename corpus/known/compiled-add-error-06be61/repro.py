# On compiled, TypeError: add() takes 2 positional arguments but 3 were given
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.ops.aten.add.Scalar(x, 1, 0)

def inputs():
    x = torch.tensor(1.0)
    return (x,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
