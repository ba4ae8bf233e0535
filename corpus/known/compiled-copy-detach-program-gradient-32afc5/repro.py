# On compiled, output has no backward, and in eager it has one
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, src3):
    t0 = torch.detach(x0)
    return t0.copy_(src3)

def inputs():
    x0 = torch.tensor(1.0)
    src3 = torch.tensor(1.0)
    x0.requires_grad_()
    src3.requires_grad_()
    return x0, src3

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor(1.0)
    return torch.autograd.grad(out, [a for a in args if getattr(a, 'requires_grad', False)], upstream.to(out), materialize_grads=True)[0]

gradient(fn, inputs())
gradient(tested, inputs())  # this call is still right
gradient(tested, inputs())
