# On eager, gradient of self[0, 1] is -1.17679, and differences of the float64 forward give -1.199251
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.linalg.pinv(x, 0.01)

def inputs():
    x = torch.tensor([[-0.4, -0.2], [-0.02, -0.008]])
    x.requires_grad_()
    return (x,)

torch.set_num_threads(1)
tested = fn

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[1.0, 1.0], [1.0, 1.0]])
    return torch.autograd.grad(out, args[0], upstream.to(out), materialize_grads=True)[0]

def moved(s):  # the forward in float64, a small step away
    args = [x.double() for x in inputs()]
    args[0].data[0, 1] += s
    out = fn(*args)
    upstream = torch.tensor([[1.0, 1.0], [1.0, 1.0]])
    return (out.conj() * upstream.to(out)).real.sum()

h = 0.0001
expected = (moved(h) - moved(-h)) / (2 * h)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual[0, 1], expected.to(torch.float32), rtol=0, atol=0.00021, equal_nan=True)
