# On compiled, gradient of x1[0, 0] is nan, expected 0 (12 of 12 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x1):
    t0 = torch.nn.functional.gelu(x1, approximate='tanh')
    t1 = torch.mean(t0, [1])
    return torch.amax(t1, [0])

def inputs():
    x1 = torch.tensor([[0.4991172, 0.19774432, -0.49241918, -0.0015609793], [1.0, 0.044589456,
        -0.48245633, 1.0], [1.0, 0.4726878, 0.0949935, 0.153164]])
    x1.requires_grad_()
    return (x1,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)

def gradient(function, args):
    out = function(*args)
    upstream = torch.tensor(1.0)
    return torch.autograd.grad(out, args[0], upstream.to(out), materialize_grads=True)[0]

expected = gradient(fn, [x.double() for x in inputs()]).to(torch.float32)
actual = gradient(tested, inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.4e-06, equal_nan=True)
