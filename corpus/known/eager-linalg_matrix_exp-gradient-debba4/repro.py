# On eager, gradient of self is 0.800781, expected 1; off by 0.199 (20%), rounding explains 0.11
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.linalg.matrix_exp(x)

def inputs():
    x = torch.tensor([[-0.0]], dtype=torch.bfloat16)
    x.requires_grad_()
    return (x,)

torch.set_num_threads(1)
tested = fn

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[1.0]], dtype=torch.bfloat16)
    return torch.autograd.grad(out, args[0], upstream.to(out), materialize_grads=True)[0]

expected = gradient(fn, [x.double() for x in inputs()]).to(torch.bfloat16)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual[0, 0], expected[0, 0], rtol=0, atol=0.11, equal_nan=True)
