# On compiled-triton, LoweringException: AssertionError: expected: len(kernel_size) == 2
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x, grad_output):
    return torch.ops.aten.avg_pool2d_backward.default(grad_output, x, [1], [1, 1], [0, 0], False, False, None)

def inputs():
    x = torch.tensor([[[[1.0]]]])
    grad_output = torch.tensor([[[[1.0]]]])
    return x, grad_output

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
