# On compiled, AssertionError: expected size 2==1, stride 1==1 at dim=0
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(weight, indices, offsets):
    return torch.embedding_bag(weight, indices, offsets, False, 0, False, None, True)

def inputs():
    weight = torch.tensor([[1.0]])
    indices = torch.tensor([0], dtype=torch.int64)
    offsets = torch.tensor([0, 1], dtype=torch.int64)
    return weight, indices, offsets

tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
