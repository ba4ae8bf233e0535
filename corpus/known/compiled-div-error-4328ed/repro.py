# On compiled, RuntimeError: one of the variables needed for gradient computation has been modified by an
# inplace operation: [torch.DoubleTensor []], which is output 0 of torch::autograd::CopyBackwards, is at ...
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, other):
    return x.div_(other)

def inputs():
    x = torch.tensor(1.0, dtype=torch.float64)
    other = torch.tensor(1.0)
    other.requires_grad_()
    return x, other

tested = torch.compile(fn, dynamic=False, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor(-1.147469799780577, dtype=torch.float64)
    return torch.autograd.grad(out, [a for a in args if getattr(a, 'requires_grad', False)], upstream.to(out), materialize_grads=True)[0]

gradient(tested, inputs())
