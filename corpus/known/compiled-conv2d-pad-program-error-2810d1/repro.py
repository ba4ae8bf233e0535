# On compiled, AssertionError: expected size 2==2, stride 1==2 at dim=1; expected size 2==2, stride 2==1 at
# dim=2
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, weight0):
    t0 = torch.conv2d(x0, weight0)
    return torch.nn.functional.pad(t0, [0, 0, 0, 0], 'replicate')

def inputs():
    x0 = torch.tensor([[[[1.0], [2.0]]]])
    weight0 = torch.tensor([[[[1.0]]], [[[2.0]]]])
    x0.requires_grad_()
    weight0.requires_grad_()
    return x0, weight0

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[[[-0.57731295]]]])
    return torch.autograd.grad(out, [a for a in args if getattr(a, 'requires_grad', False)], upstream.to(out).expand_as(out), materialize_grads=True)[0]

gradient(tested, inputs())
