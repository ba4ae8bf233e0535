# On compiled, output 0 is float32, expected bfloat16
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, weight, grad_out, mean, rstd):
    return torch.ops.aten.native_group_norm_backward.default(grad_out, x, mean, rstd, weight, 1, 1, 1, 1, [True, True, True])

def inputs():
    x = torch.tensor([[1.0]], dtype=torch.bfloat16)
    weight = torch.tensor([1.0])
    grad_out = torch.tensor([[1.0]], dtype=torch.bfloat16)
    mean = torch.tensor([[1.0]])
    rstd = torch.tensor([[316.22775]])
    return x, weight, grad_out, mean, rstd

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())[0]
actual = tested(*inputs())[0]
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
