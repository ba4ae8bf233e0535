# On compiled, output 3 is float32, expected bfloat16
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, running_mean, running_var):
    return torch.ops.aten._native_batch_norm_legit_functional.default(x, None, None, running_mean, running_var, False, 0.1, 1e-05)

def inputs():
    x = torch.tensor([[1.0]], dtype=torch.bfloat16)
    running_mean = torch.tensor([1.0], dtype=torch.bfloat16)
    running_var = torch.tensor([1.0], dtype=torch.bfloat16)
    return x, running_mean, running_var

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())[3]
actual = tested(*inputs())[3]
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
