# On compiled, output 1 is bfloat16, expected float32
# Seen with torch 2.14.1+cu130 on AVX2.
from math import nan
import torch

def fn(x, weight, grad_out, mean, rstd):
    return torch.ops.aten.native_layer_norm_backward.default(grad_out, x, [0], mean, rstd, weight, None, [True, True, False])

def inputs():
    x = torch.zeros([0], dtype=torch.bfloat16)
    weight = torch.zeros([0])
    grad_out = torch.zeros([0], dtype=torch.bfloat16)
    mean = torch.tensor([0.0])
    rstd = torch.tensor([nan])
    return x, weight, grad_out, mean, rstd

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())[1]
actual = tested(*inputs())[1]
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
