# On compiled, gradient of x4[1, 0] is -1, expected -0 (1 of 4 elements are wrong); off by 1, eager by 0,
# rounding explains 0.031
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._functorch.config

def fn(x4):
    t0 = torch.neg(x4)
    t1 = torch.randint(0, 2, [2, 2], device='cpu', pin_memory=False)
    t2 = torch.mul(t0, t1)
    return (t2, t1)

def inputs():
    x4 = torch.tensor([[1.0, 2.0], [3.0, 4.0]], dtype=torch.bfloat16)
    x4.requires_grad_()
    return (x4,)

def given_draws(x4, drawn1):
    t0 = torch.neg(x4)
    t1 = torch.ops.aten.clone.default(drawn1)
    t2 = torch.mul(t0, t1)
    return (t2, t1)

torch.set_num_threads(1)
torch._functorch.config.activation_memory_budget = 0.5
compiled = torch.compile(fn, dynamic=False, fullgraph=True)

def tested(x4):
    torch.manual_seed(0)
    return compiled(x4)

drawn = [tested(*inputs())[position] for position in [1]]
fn = lambda *args: given_draws(*args, *drawn)  # eager, on the numbers that were really drawn

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[1.0, 1.0], [1.0, 1.0]], dtype=torch.bfloat16)
    return torch.autograd.grad(out[0], args[0], upstream.to(out[0]), materialize_grads=True)[0]

expected = gradient(fn, inputs())
actual = gradient(tested, inputs())
torch.testing.assert_close(actual[1, 0], expected[1, 0], rtol=0, atol=0.032, equal_nan=True)
