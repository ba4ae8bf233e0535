# On eager, output[0] is -inf, expected 0 (24 of 24 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf, nan
import torch

def fn(grad_output, x):
    return torch.ops.aten.hardtanh_backward.default(grad_output, x, 1, 1)

def inputs():
    grad_output = torch.ones([24], dtype=torch.float16)
    grad_output[0] = -inf
    x = torch.full([24], nan, dtype=torch.float16)
    return grad_output, x

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
