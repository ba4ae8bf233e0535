# On eager, output 2 is 256, expected 512; off by 256 (50%), rounding explains 20
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, bias, grad_out, mean, rstd):
    return torch.ops.aten.native_layer_norm_backward.default(grad_out, x, [1], mean, rstd, None, bias, [True, False, True])

def inputs():
    x = torch.load(__file__.removesuffix('repro.py') + 'x-0.pt', 'cpu')
    bias = torch.tensor([1.0], dtype=torch.bfloat16)
    grad_out = torch.ones([512, 1], dtype=torch.bfloat16)
    mean = torch.load(__file__.removesuffix('repro.py') + 'mean-1.pt', 'cpu')
    rstd = torch.full([512, 1], 316.0, dtype=torch.bfloat16)
    return x, bias, grad_out, mean, rstd

tested = fn
expected = fn(*[x.double() for x in inputs()])[2].to(torch.bfloat16)
actual = tested(*inputs())[2]
torch.testing.assert_close(actual, expected, rtol=0, atol=21, equal_nan=True)
