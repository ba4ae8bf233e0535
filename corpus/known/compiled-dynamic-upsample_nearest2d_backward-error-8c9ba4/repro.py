# On compiled-dynamic, TypeError: 'FloorDiv' object cannot be interpreted as an integer
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(grad_output, n0, n1, n2, n3, n4):
    return torch.ops.aten.upsample_nearest2d_backward.default(grad_output, [n0, n1], [1, n2, n3, n4])

def inputs():
    grad_output = torch.tensor([[[[1.0, 2.0]]]])
    return grad_output, 1, 2, 1, 2, 1

tested = torch.compile(fn, dynamic=True, fullgraph=True)
tested(*inputs())
