# On eager, output 0[1, 0] is -0.871094, expected -0.984201 (2 of 2 elements are wrong); off by 0.113 (11%),
# rounding explains 0.052
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, running_mean, running_var):
    return torch.ops.aten._batch_norm_with_update.default(x, None, None, running_mean, running_var, 0.1, 1e-05)

def inputs():
    x = torch.tensor([[-0.863], [-0.9]], dtype=torch.bfloat16)
    running_mean = torch.tensor([1.0], dtype=torch.bfloat16)
    running_var = torch.tensor([1.0], dtype=torch.bfloat16)
    return x, running_mean, running_var

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() for x in inputs()])[0].to(torch.bfloat16)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, equal_nan=True)
