# On eager, gradient of self is 89, expected 100.406; off by 11.4 (11%), rounding explains 7.1
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, indices0):
    return x[indices0]

def inputs():
    x = torch.tensor([1.0], dtype=torch.bfloat16)
    indices0 = torch.full([136], 0, dtype=torch.int64)
    x.requires_grad_()
    return x, indices0

torch.set_num_threads(1)
tested = fn

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([0.74], dtype=torch.bfloat16)
    return torch.autograd.grad(out, args[0], upstream.to(out).expand_as(out), materialize_grads=True)[0]

expected = gradient(fn, [x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.bfloat16)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual[0], expected[0], rtol=0, atol=7.1, equal_nan=True)
