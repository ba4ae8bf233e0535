# On compiled-triton, KernelFailed: device-side assertion in
# triton_poi_fused_max_pool2d_with_indices_max_pool2d_with_indices_backward_unsqueeze_1: index out of ...
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch
import difftest.backends.triton.h100

def fn(x3):
    return torch.max_pool1d(x3, [3], [1], [1], [3])

def inputs():
    x3 = torch.tensor([[[100.0, -inf, -inf, -inf, -inf]]])
    x3.requires_grad_()
    return (x3,)

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[[-0.5481915]]])
    return torch.autograd.grad(out, [a for a in args if getattr(a, 'requires_grad', False)], upstream.to(out), materialize_grads=True)[0]

gradient(tested, inputs())
