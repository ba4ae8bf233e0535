# On compiled-dynamic, its backward raises RuntimeError: one of the variables needed for gradient computation
# has been modified by an inplace operation: [torch.FloatTensor []], which is output 0 of ...
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, other):
    return x.mul_(other)

def inputs():
    x = torch.tensor(1.0)
    other = torch.tensor(1.0)
    other.requires_grad_()
    return x, other

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=True, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor(1.0)
    return torch.autograd.grad(out, [a for a in args if getattr(a, 'requires_grad', False)], upstream.to(out), materialize_grads=True)[0]

gradient(fn, inputs())
gradient(tested, inputs())
