# On compiled, RuntimeError: one of the variables needed for gradient computation has been modified by an
# inplace operation: [torch.FloatTensor []], which is output 0 of torch::autograd::CopyBackwards, is at ...
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, other1):
    return x1.mul_(other1)

def inputs():
    x1 = torch.tensor(1.0)
    other1 = torch.tensor(1.0)
    other1.requires_grad_()
    return x1, other1

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor(0.4770693)
    return torch.autograd.grad(out, [a for a in args if getattr(a, 'requires_grad', False)], upstream.to(out), materialize_grads=True)[0]

gradient(tested, inputs())
