# On compiled-triton, RuntimeError: one of the variables needed for gradient computation has been modified by
# an inplace operation: [torch.FloatTensor []], which is output 0 of torch::autograd::CopyBackwards, is at ...
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x0, other0):
    return x0.mul_(other0)

def inputs():
    x0 = torch.tensor(1.0)
    other0 = torch.tensor(1.0)
    other0.requires_grad_()
    return x0, other0

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor(0.13477491)
    return torch.autograd.grad(out, [a for a in args if getattr(a, 'requires_grad', False)], upstream.to(out), materialize_grads=True)[0]

gradient(tested, inputs())
