# On compiled, LoweringException: AssertionError: Expected len(new_size) == len(old_size)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x0, index0, source0):
    return torch.index_add(x0, 0, index0, source0)

def inputs():
    x0 = torch.tensor([1.0])
    index0 = torch.tensor(0, dtype=torch.int64)
    source0 = torch.tensor([1.0])
    return x0, index0, source0

tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
