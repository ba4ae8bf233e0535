# On compiled, LoweringException: AssertionError: expected: len(kernel_size) == 3
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, grad_output):
    return torch.ops.aten.avg_pool3d_backward.default(grad_output, x, [5], [1, 1, 1], [0, 0, 0], False, False, None)

def inputs():
    x = torch.load(__file__.removesuffix('repro.py') + 'x-0.pt', 'cpu')
    grad_output = torch.tensor([[[[[1.0]]]]])
    return x, grad_output

tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
