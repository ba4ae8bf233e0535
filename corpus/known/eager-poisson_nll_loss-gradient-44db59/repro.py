# On eager, gradient of target is nan, and differences of the float64 forward give -9.99995e-06
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, target):
    return torch.ops.aten.poisson_nll_loss.default(x, target, False, True, 1e-05, 1)

def inputs():
    x = torch.tensor(1.0)
    target = torch.tensor(0.0)
    x.requires_grad_()
    target.requires_grad_()
    return x, target

torch.set_num_threads(1)
tested = fn

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor(1.0)
    return torch.autograd.grad(out, args[1], upstream.to(out), materialize_grads=True)[0]

def moved(s):  # the forward in float64, a small step away
    args = [x.double() for x in inputs()]
    args[1].data[...] += s
    out = fn(*args)
    upstream = torch.tensor(1.0)
    return (out.conj() * upstream.to(out)).real.sum()

h = 0.0001
expected = (moved(h) - moved(-h)) / (2 * h)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual, expected.to(torch.float32), equal_nan=True)
