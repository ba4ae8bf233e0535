# On compiled, gradient of mat2_0[2, 0] is 0.210938, expected 0.219376 (9 of 9 elements are wrong); off by
# 0.00844 (4%), eager by 4.1e-08, rounding explains 3.3e-06
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, mat1_0, mat2_0):
    with torch.autocast('cpu', enabled=False):
        t0 = torch.ops.aten.addmm.default(x0, mat1_0, mat2_0)
    return t0

def inputs():
    x0 = torch.tensor([1.0])
    mat1_0 = torch.tensor([[1.0, 1.0, 1.0], [1.0, 1.0, -2.3250308]])
    mat2_0 = torch.arange(1, 10).to(torch.float32).reshape([3, 3])
    mat2_0.requires_grad_()
    return x0, mat1_0, mat2_0

torch.set_num_threads(1)
compiled = torch.compile(fn, dynamic=False, fullgraph=True)

def tested(x0, mat1_0, mat2_0):
    with torch.autocast('cpu', torch.bfloat16):
        return compiled(x0, mat1_0, mat2_0)

fn = torch.autocast('cpu', torch.bfloat16)(fn)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[1.5409961, -0.2934289, -2.1787894], [0.56843126, -1.0845224, -1.3985955]])
    return torch.autograd.grad(out, args[2], upstream.to(out), materialize_grads=True)[0]

expected = gradient(fn, inputs())
actual = gradient(tested, inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
