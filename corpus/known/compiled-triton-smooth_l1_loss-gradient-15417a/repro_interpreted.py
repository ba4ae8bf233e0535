# On compiled-triton, gradient of target is 0, expected -1; off by 1 (100%), eager by 0, rounding explains
# 2.3e-06
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x, target):
    return torch.ops.aten.smooth_l1_loss.default(x, target, 1, 0.0)

def inputs():
    x = torch.tensor(0.0)
    target = torch.tensor(-0.0)
    target.requires_grad_()
    return x, target

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor(1.0)
    return torch.autograd.grad(out, args[1], upstream.to(out), materialize_grads=True)[0]

expected = gradient(fn, [x.double() for x in inputs()]).to(torch.float32)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
