# On compiled, RuntimeError: u0 <= 3
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, mask):
    return torch.masked_select(x, mask)

def inputs():
    x = torch.tensor([[1.0, 2.0, 3.0]])
    mask = torch.full([2, 3], True, dtype=torch.bool)
    return x, mask

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
