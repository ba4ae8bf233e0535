# On compiled-triton, gradient of self[0, 0] is 96.8422, and differences of the float64 forward give 98.658
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x):
    return torch.linalg.pinv(x, atol=0.01)

def inputs():
    x = torch.tensor([[-0.258, 1.43, 0.665], [0.101, -0.804, -0.393], [0.586, -2.66, -1.2]])
    x.requires_grad_()
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor([[1.5409961, -0.2934289, -2.1787894], [0.56843126, -1.0845224, -1.3985955],
        [0.40334684, 0.83802634, -0.7192576]])
    return torch.autograd.grad(out, args[0], upstream.to(out), materialize_grads=True)[0]

def moved(s):  # the forward in float64, a small step away
    args = [x.double() for x in inputs()]
    args[0].data[0, 0] += s
    out = fn(*args)
    upstream = torch.tensor([[1.5409961, -0.2934289, -2.1787894], [0.56843126, -1.0845224, -1.3985955],
        [0.40334684, 0.83802634, -0.7192576]])
    return (out.conj() * upstream.to(out)).real.sum()

h = 0.0001
expected = (moved(h) - moved(-h)) / (2 * h)
actual = gradient(tested, inputs())  # this call is still right
actual = gradient(tested, inputs())
torch.testing.assert_close(actual[0, 0], expected.to(torch.float32), rtol=0, atol=0.064, equal_nan=True)
