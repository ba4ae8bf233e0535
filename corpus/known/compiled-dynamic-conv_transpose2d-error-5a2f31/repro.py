# On compiled-dynamic, TypeError: cannot determine truth value of Relational: 1 < s54
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, weight):
    return torch.conv_transpose2d(x, weight, None, [2, 2])

def inputs():
    x = torch.tensor([[[1.0, 2.0]]])
    weight = torch.tensor([[[[1.0]]]])
    x.requires_grad_()
    weight.requires_grad_()
    return x, weight

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=True, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[[-0.4404632, 0.38677812, 0.9720063]]])
    return torch.autograd.grad(out, [a for a in args if getattr(a, 'requires_grad', False)], upstream.to(out), materialize_grads=True)[0]

gradient(tested, inputs())
