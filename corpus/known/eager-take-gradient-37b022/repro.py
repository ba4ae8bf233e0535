# On eager, gradient of self is -251, expected -224; off by 27 (12%), rounding explains 16
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, index):
    return torch.take(x, index)

def inputs():
    x = torch.tensor(1.0, dtype=torch.bfloat16)
    index = torch.full([256], 0, dtype=torch.int64)
    x.requires_grad_()
    return x, index

tested = fn

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([-0.875], dtype=torch.bfloat16)
    return torch.autograd.grad(out, args[0], upstream.to(out).expand_as(out), materialize_grads=True)[0]

expected = gradient(fn, [x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.bfloat16)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=16, equal_nan=True)
