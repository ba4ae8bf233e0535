# On compiled, RuntimeError: Unexpected floating ScalarType in at::autocast::prioritize
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x2):
    return torch.split(x2, 1)

def inputs():
    x2 = torch.tensor([1.0], dtype=torch.bfloat16)
    x2.requires_grad_()
    return (x2,)

torch.set_num_threads(1)
compiled = torch.compile(fn, dynamic=False, fullgraph=True)

def tested(x2):
    with torch.autocast('cpu', torch.float16):
        return compiled(x2)

fn = torch.autocast('cpu', torch.float16)(fn)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([-0.613], dtype=torch.bfloat16)
    return torch.autograd.grad(out[0], [a for a in args if getattr(a, 'requires_grad', False)], upstream.to(out[0]), materialize_grads=True)[0]

gradient(tested, inputs())
