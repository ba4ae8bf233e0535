# On compiled, after x0 is overwritten, the backward raises nothing and the gradient of mat2_0[1, 0] is 0,
# expected 2 (2 of 2 elements are wrong); off by 2 (100%), eager by 0, rounding explains 5.5e-06
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, mat2_0):
    return torch.mm(x0, mat2_0)

def inputs():
    x0 = torch.tensor([[1.0, 2.0]])
    mat2_0 = torch.tensor([[1.0], [2.0]])
    x0.requires_grad_()
    mat2_0.requires_grad_()
    return x0, mat2_0

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    if function is tested:  # its backward must now raise, or stay right
        args[0].detach().zero_()
    upstream = torch.tensor([[1.0]])
    return torch.autograd.grad(out, args[1], upstream.to(out), materialize_grads=True)[0]

actual = gradient(tested, inputs())  # this call is still right
actual = gradient(tested, inputs())
expected = torch.tensor(2.0, dtype=torch.float64).to(torch.float32)  # worked out in float64
torch.testing.assert_close(actual[1, 0], expected, equal_nan=True)
