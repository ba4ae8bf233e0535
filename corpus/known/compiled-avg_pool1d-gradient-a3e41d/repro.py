# On compiled, gradient of self[0, 0, 0] is 0.333333, expected 0.5 (2 of 2 elements are wrong); off by 0.167
# (33%), rounding explains 2.9e-06
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.avg_pool1d(x, [3], [2], [0], True)

def inputs():
    x = torch.tensor([[[1.0, 2.0]]])
    x.requires_grad_()
    return (x,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[[1.0]]])
    return torch.autograd.grad(out, args[0], upstream.to(out), materialize_grads=True)[0]

expected = gradient(fn, [x.double() for x in inputs()]).to(torch.float32)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=3e-06, equal_nan=True)
