# On eager, output is 0.166666672, expected 0.166666667; off by 5e-09 (3.0e-08 of it), rounding explains
# 7.6e-16
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(grad_output, x):
    return torch.ops.aten.hardsigmoid_backward.default(grad_output, x)

def inputs():
    grad_output = torch.tensor(1.0, dtype=torch.float64)
    x = torch.tensor(1.0, dtype=torch.float64)
    return grad_output, x

torch.set_num_threads(1)
tested = fn
actual = tested(*inputs())
expected = torch.tensor(0.16666666666666666, dtype=torch.float64).to(torch.float64)  # worked out in float64
torch.testing.assert_close(actual, expected, rtol=0, atol=7.6e-16, equal_nan=True)
