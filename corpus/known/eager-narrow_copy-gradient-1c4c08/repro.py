# On eager, gradient of self is 0, and differences of the float64 forward give 1
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.narrow_copy(x, 0, -1, 1)

def inputs():
    x = torch.tensor([1.0])
    x.requires_grad_()
    return (x,)

torch.set_num_threads(1)
tested = fn

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([1.0])
    return torch.autograd.grad(out, args[0], upstream.to(out), materialize_grads=True)[0]

def moved(s):  # the forward in float64, a small step away
    args = [x.double() for x in inputs()]
    args[0].data[0] += s
    out = fn(*args)
    upstream = torch.tensor([1.0])
    return (out.conj() * upstream.to(out)).real.sum()

h = 0.0001
expected = (moved(h) - moved(-h)) / (2 * h)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual[0], expected.to(torch.float32), rtol=0, atol=1.1e-06, equal_nan=True)
