# aten.smooth_l1_loss.default on compiled: gradient of self is 0, expected -1; off by 8.4e+06 ulps, eager by
# 0, budget 19
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, target):
    return torch.ops.aten.smooth_l1_loss.default(x, target, 1, 0.0)

def inputs():
    x = torch.tensor(0.0)
    target = torch.tensor(0.0)
    x.requires_grad_()
    target.requires_grad_()
    return x, target

tested = torch.compile(fn, dynamic=False, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor(1.0)
    return torch.autograd.grad(out, args[0], upstream.to(out), materialize_grads=True)[0]

expected = gradient(fn, [x.double() for x in inputs()]).to(torch.float32)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.3e-06, equal_nan=True)
