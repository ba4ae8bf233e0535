# On compiled, after output is overwritten, the backward raises nothing and the gradient of x1[0] is 0,
# expected 0.0529165 (2 of 2 elements are wrong); off by 0.0529 (100%), eager by 7.8e-09, rounding ...
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1):
    t0 = torch.softmax(x1, -1)
    return torch.t(t0)

def inputs():
    x1 = torch.tensor([1.0, 2.0])
    x1.requires_grad_()
    return (x1,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    if function is tested:  # its backward must now raise, or stay right
        out.detach().zero_()
    upstream = torch.tensor([1.0516869, 0.7825449])
    return torch.autograd.grad(out, args[0], upstream.to(out), materialize_grads=True)[0]

actual = gradient(tested, inputs())  # this call is still right
actual = gradient(tested, inputs())
expected = torch.tensor(0.05291652344411905, dtype=torch.float64).to(torch.float32)  # worked out in float64
torch.testing.assert_close(actual[0], expected, equal_nan=True)
