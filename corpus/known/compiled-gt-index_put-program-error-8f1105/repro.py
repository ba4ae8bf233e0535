# On compiled, RuntimeError: one of the variables needed for gradient computation has been modified by an
# inplace operation: [torch.FloatTensor [1]], which is output 0 of torch::autograd::CopyBackwards, is at ...
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._functorch.config

def fn(x0, values1):
    t0 = torch.gt(x0, 5)
    return x0.index_put_([t0], values1)

def inputs():
    x0 = torch.tensor([1.0])
    values1 = torch.tensor(1.0)
    values1.requires_grad_()
    return x0, values1

torch.set_num_threads(1)
torch._functorch.config.activation_memory_budget = 0.0
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([0.07619067])
    return torch.autograd.grad(out, [a for a in args if getattr(a, 'requires_grad', False)], upstream.to(out), materialize_grads=True)[0]

gradient(tested, inputs())
