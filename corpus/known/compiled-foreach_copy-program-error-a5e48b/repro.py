# On compiled, RuntimeError: derivative for _foreach_copy_ is not implemented
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(self0_0, src0_0):
    t0 = torch._foreach_copy_([self0_0], [src0_0])
    return torch.neg(src0_0)

def inputs():
    self0_0 = torch.tensor(1.0)
    src0_0 = torch.tensor(1.0)
    src0_0.requires_grad_()
    return self0_0, src0_0

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor(-1.9797903)
    return torch.autograd.grad(out, [a for a in args if getattr(a, 'requires_grad', False)], upstream.to(out), materialize_grads=True)[0]

gradient(tested, inputs())
