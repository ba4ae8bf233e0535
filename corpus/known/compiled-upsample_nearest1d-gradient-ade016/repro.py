# aten.upsample_nearest1d.vec on compiled: gradient of input[0, 0, 0] is 3, expected 2 (2 of 2 elements are
# wrong); off by 4.2e+06 ulps, eager by 0, budget 22
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.ops.aten.upsample_nearest1d.vec(x, None, [2.3])

def inputs():
    x = torch.tensor([[[1.0, 2.0]]])
    x.requires_grad_()
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[[1.0, 1.0, 1.0, 1.0]]])
    return torch.autograd.grad(out, args[0], upstream.to(out), materialize_grads=True)[0]

expected = gradient(fn, [x.double() for x in inputs()]).to(torch.float32)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=5.3e-06, equal_nan=True)
