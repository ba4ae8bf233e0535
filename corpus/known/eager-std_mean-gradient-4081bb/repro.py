# On eager, gradient of self[0] is -0.5, and differences of the float64 forward give 0
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.std_mean(x, [], correction=0)

def inputs():
    x = torch.tensor([1.0, 2.0])
    x.requires_grad_()
    return (x,)

torch.set_num_threads(1)
tested = fn

def gradient(function, args):
    out = function(*args)
    upstream0 = torch.tensor(1.0)
    upstream1 = torch.tensor(1.0)
    return torch.autograd.grad([out[0], out[1]], args[0], [upstream0.to(out[0]), upstream1.to(out[1])], materialize_grads=True)[0]

def moved(s):  # the forward in float64, a small step away
    args = [x.double() for x in inputs()]
    args[0].data[0] += s
    out = fn(*args)
    upstream0 = torch.tensor(1.0)
    upstream1 = torch.tensor(1.0)
    return (out[0].conj() * upstream0.to(out[0])).real.sum() + (out[1].conj() * upstream1.to(out[1])).real.sum()

h = 0.0001
expected = (moved(h) - moved(-h)) / (2 * h)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual[0], expected.to(torch.float32), equal_nan=True)
