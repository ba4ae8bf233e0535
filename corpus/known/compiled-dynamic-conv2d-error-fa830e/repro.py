# On compiled-dynamic, TypeError: cannot determine truth value of Relational: 1 < s54
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, weight):
    return torch.conv2d(x, weight)

def inputs():
    x = torch.tensor([[[1.0, 2.0]]])
    weight = torch.tensor([[[[0.87890625]]]])
    x.requires_grad_()
    weight.requires_grad_()
    return x, weight

tested = torch.compile(fn, dynamic=True, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[[1.5462382]]])
    return torch.autograd.grad(out, [a for a in args if getattr(a, 'requires_grad', False)], upstream.to(out).expand_as(out), materialize_grads=True)[0]

gradient(tested, inputs())
