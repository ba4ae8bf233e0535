# On compiled, RuntimeError: The size of tensor a (0) must match the size of tensor b (3) at non-singleton
# dimension 0
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, mask1):
    t0 = torch.masked_select(x1, mask1)
    t1 = torch.randperm(0, device='cpu', pin_memory=False)
    t2 = t0[t1]
    return (t2, t1)

def inputs():
    x1 = torch.tensor(1.0)
    mask1 = torch.tensor([True, True, True], dtype=torch.bool)
    x1.requires_grad_()
    return x1, mask1

def given_draws(x1, mask1, drawn1):
    t0 = torch.masked_select(x1, mask1)
    t1 = torch.ops.aten.clone.default(drawn1)
    t2 = t0[t1]
    return (t2, t1)

torch.set_num_threads(1)
compiled = torch.compile(fn, dynamic=False, fullgraph=True)

def tested(x1, mask1):
    torch.manual_seed(0)
    return compiled(x1, mask1)

drawn = [tested(*inputs())[position] for position in [1]]
fn = lambda *args: given_draws(*args, *drawn)  # eager, on the numbers that were really drawn

def gradient(function, args):
    out = function(*args)
    upstream = torch.zeros([0])
    return torch.autograd.grad(out[0], [a for a in args if getattr(a, 'requires_grad', False)], upstream.to(out[0]).expand_as(out[0]), materialize_grads=True)[0]

gradient(tested, inputs())
