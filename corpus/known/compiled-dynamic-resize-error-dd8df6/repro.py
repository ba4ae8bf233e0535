# On compiled-dynamic, RuntimeError: isIntList() INTERNAL ASSERT FAILED at
# "/__w/pytorch/pytorch/aten/src/ATen/core/ivalue_inl.h":1981, please report a bug to PyTorch. Expected ...
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, n0):
    return torch.ops.aten.resize_.default(x, [n0])

def inputs():
    x = torch.tensor([1.0, 2.0])
    return x, 1

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=True, fullgraph=True)
tested(*inputs())
