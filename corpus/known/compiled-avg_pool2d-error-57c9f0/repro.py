# On compiled, LoweringException: AssertionError: expected: len(padding) == 2
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.nn.functional.avg_pool2d(x, [3, 3], [4, 4], [0], True, False, 2)

def inputs():
    x = torch.tensor([[[[1.0]]]])
    x.requires_grad_()
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[[[1.5180655]]]])
    return torch.autograd.grad(out, [a for a in args if getattr(a, 'requires_grad', False)], upstream.to(out), materialize_grads=True)[0]

gradient(tested, inputs())
