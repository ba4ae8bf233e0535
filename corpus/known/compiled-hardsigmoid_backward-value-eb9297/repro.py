# aten.hardsigmoid_backward.default on compiled: output is 0.166666667, expected 0.166666672; off by 1.8e+08
# ulps, eager by 0, budget 25
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(grad_output, x):
    return torch.ops.aten.hardsigmoid_backward.default(grad_output, x)

def inputs():
    grad_output = torch.tensor(1.0, dtype=torch.float64)
    x = torch.tensor(1.0, dtype=torch.float64)
    return grad_output, x

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=7.1e-16, equal_nan=True)
