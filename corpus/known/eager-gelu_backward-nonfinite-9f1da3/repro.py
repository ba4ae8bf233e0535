# On eager, output is nan, expected 1
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(grad_output, x):
    return torch.ops.aten.gelu_backward.default(grad_output, x, approximate='tanh')

def inputs():
    grad_output = torch.tensor(1.0)
    x = torch.tensor(1e+38)
    return grad_output, x

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.7e-06, equal_nan=True)
