# On compiled, gradient of x1 is 1.00128, expected 1.00429; off by 0.003 (3.0e-03 of it), eager by 5.6e-08,
# rounding explains 2.8e-06
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, mat2_1):
    with torch.autocast('cpu', enabled=False):
        t0 = torch.ops.aten.bmm.default(x1, mat2_1)
    return t0

def inputs():
    x1 = torch.tensor([[[-0.800633]]])
    mat2_1 = torch.tensor([[[-1.2459214]]])
    x1.requires_grad_()
    mat2_1.requires_grad_()
    return x1, mat2_1

torch.set_num_threads(1)
compiled = torch.compile(fn, dynamic=False, fullgraph=True)

def tested(x1, mat2_1):
    with torch.autocast('cpu', torch.bfloat16):
        return compiled(x1, mat2_1)

fn = torch.autocast('cpu', torch.bfloat16)(fn)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[[-0.80605984]]])
    return torch.autograd.grad(out, args[0], upstream.to(out), materialize_grads=True)[0]

expected = gradient(fn, inputs())
actual = gradient(tested, inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
