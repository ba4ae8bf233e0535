# On compiled, gradient of self is 0, expected -1; off by 1 (100%), rounding explains 2.3e-06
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

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor(1.0)
    return torch.autograd.grad(out, args[0], upstream.to(out), materialize_grads=True)[0]

expected = gradient(fn, [x.double() for x in inputs()]).to(torch.float32)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
