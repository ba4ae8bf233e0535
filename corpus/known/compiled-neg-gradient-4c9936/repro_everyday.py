# On compiled, gradient of x1 is 0.0625609, expected -0.429448; off by 0.492 (115%), eager by 0, rounding
# explains 9.9e-07
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._functorch.config

def fn(x1):
    t0 = torch.neg(x1)
    t1 = torch.randn_like(t0)
    t2 = torch.mul(t0, t1)
    return (t2, t1)

def inputs():
    x1 = torch.tensor([1.0])
    x1.requires_grad_()
    return (x1,)

def given_draws(x1, drawn1):
    t0 = torch.neg(x1)
    t1 = torch.ops.aten.clone.default(drawn1)
    t2 = torch.mul(t0, t1)
    return (t2, t1)

torch.set_num_threads(1)
torch._functorch.config.activation_memory_budget = 0.0
compiled = torch.compile(fn, dynamic=False, fullgraph=True)

def tested(x1):
    torch.manual_seed(0)
    return compiled(x1)

drawn = [tested(*inputs())[position] for position in [1]]
fn = lambda *args: given_draws(*args, *drawn)  # eager, on the numbers that were really drawn

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([1.0])
    return torch.autograd.grad(out[0], args[0], upstream.to(out[0]), materialize_grads=True)[0]

expected = gradient(fn, inputs())
actual = gradient(tested, inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
