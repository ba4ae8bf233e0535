# On compiled, gradient of x2[2] is -2.07052, expected 0.338911 (3 of 3 elements are wrong); off by 2.41
# (711%), eager by 0, rounding explains 8.8e-07
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._functorch.config

def fn(x2):
    t0 = torch.neg(x2)
    t1 = torch.randn_like(t0)
    t2 = torch.mul(t0, t1)
    return (t2, t1)

def inputs():
    x2 = torch.tensor([1.0, 2.0, 3.0])
    x2.requires_grad_()
    return (x2,)

def given_draws(x2, drawn1):
    t0 = torch.neg(x2)
    t1 = torch.ops.aten.clone.default(drawn1)
    t2 = torch.mul(t0, t1)
    return (t2, t1)

torch.set_num_threads(1)
torch._functorch.config.aggressive_recomputation = True
compiled = torch.compile(fn, dynamic=False, fullgraph=True)

def tested(x2):
    torch.manual_seed(0)
    return compiled(x2)

drawn = [tested(*inputs())[position] for position in [1]]
fn = lambda *args: given_draws(*args, *drawn)  # eager, on the numbers that were really drawn

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([1.0, 1.0, 1.0])
    return torch.autograd.grad(out[0], args[0], upstream.to(out[0]), materialize_grads=True)[0]

expected = gradient(fn, inputs())
actual = gradient(tested, inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
