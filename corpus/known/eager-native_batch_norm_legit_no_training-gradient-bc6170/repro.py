# On eager, gradient of weight1[1] is 1.41421, expected 0 (2 of 2 elements are wrong); off by 1.4, rounding
# explains 1.4e-06
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x1, weight1, running_mean1, running_var1):
    return torch.ops.aten._native_batch_norm_legit_no_training.default(x1, weight1, None, running_mean1, running_var1, 0.1, 1e-05)

def inputs():
    x1 = torch.tensor([[1.0, 2.0]])
    weight1 = torch.tensor([1.0, 2.0])
    running_mean1 = torch.tensor([1.0, 0.0, 2.0])
    running_mean1 = running_mean1.as_strided([2], [2])
    running_var1 = torch.tensor([1.0, 2.0])
    x1.requires_grad_()
    weight1.requires_grad_()
    return x1, weight1, running_mean1, running_var1

tested = fn

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[1.0, 1.0]])
    return torch.autograd.grad(out[0], args[1], upstream.to(out[0]), materialize_grads=True)[0]

expected = gradient(fn, [x.double().contiguous() for x in inputs()]).to(torch.float32)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.4e-06, equal_nan=True)
