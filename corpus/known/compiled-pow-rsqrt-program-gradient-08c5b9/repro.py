# On compiled, gradient of x0[0, 2] is nan, expected 95.8932 (7 of 16 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._functorch.config

def fn(x0):
    t0 = torch.pow(x0, 2)
    t1 = torch.neg(t0)
    t2 = torch.randn_like(t1)
    t3 = torch.mul(t1, t2)
    t4 = torch.rsqrt(t3)
    return (t4, t2)

def inputs():
    x0 = torch.tensor([[0.2952061, -0.20285699, 0.18033469, -0.035131335], [0.5132742, -0.28061762,
        -0.20393245, -0.14665519], [0.27507344, -0.3771954, -0.021764744, -0.3439235], [0.30407307,
        0.0682335, -0.0015210818, 0.14599888]])
    x0.requires_grad_()
    return (x0,)

def given_draws(x0, drawn2):
    t0 = torch.pow(x0, 2)
    t1 = torch.neg(t0)
    t2 = torch.ops.aten.clone.default(drawn2)
    t3 = torch.mul(t1, t2)
    t4 = torch.rsqrt(t3)
    return (t4, t2)

torch.set_num_threads(1)
torch._functorch.config.activation_memory_budget = 0.5
compiled = torch.compile(fn, dynamic=False, fullgraph=True)

def tested(x0):
    torch.manual_seed(0)
    return compiled(x0)

drawn = [tested(*inputs())[position] for position in [1]]
fn = lambda *args: given_draws(*args, *drawn)  # eager, on the numbers that were really drawn

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[-0.620933, -0.4331687, -1.81547, 0.2688055], [-0.22144617, 0.38333058,
        -1.0306351, 1.975968], [0.3937324, -0.39551538, -0.43363464, 1.5369294], [1.3314879, -1.552647,
        -1.8739978, 0.16077188]])
    return torch.autograd.grad(out[0], args[0], upstream.to(out[0]), materialize_grads=True)[0]

expected = gradient(fn, inputs())
actual = gradient(tested, inputs())
torch.testing.assert_close(actual[0, 2], expected[0, 2], rtol=0, atol=0.0014, equal_nan=True)
