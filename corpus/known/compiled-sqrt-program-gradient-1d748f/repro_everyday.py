# On compiled, gradient of x0[2] is nan, expected 0.168055 (1 of 3 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._functorch.config

def fn(x0):
    t0 = torch.neg(x0)
    t1 = torch.randn_like(t0)
    t2 = torch.mul(t0, t1)
    t3 = torch.sqrt(t2)
    return (t3, t1)

def inputs():
    x0 = torch.tensor([1.0, 2.0, 3.0])
    x0.requires_grad_()
    return (x0,)

def given_draws(x0, drawn1):
    t0 = torch.neg(x0)
    t1 = torch.ops.aten.clone.default(drawn1)
    t2 = torch.mul(t0, t1)
    t3 = torch.sqrt(t2)
    return (t3, t1)

torch.set_num_threads(1)
torch._functorch.config.activation_memory_budget = 0.0
compiled = torch.compile(fn, dynamic=False, fullgraph=True)

def tested(x0):
    torch.manual_seed(0)
    return compiled(x0)

drawn = [tested(*inputs())[position] for position in [1]]
fn = lambda *args: given_draws(*args, *drawn)  # eager, on the numbers that were really drawn

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([1.0, 1.0, 1.0])
    return torch.autograd.grad(out[0], args[0], upstream.to(out[0]), materialize_grads=True)[0]

expected = gradient(fn, inputs())
actual = gradient(tested, inputs())
torch.testing.assert_close(actual[2], expected[2], equal_nan=True)
