# aten._native_batch_norm_legit_no_training.default on eager: output 0[0, 0] is nan, expected 0 (2 of 2
# elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, weight, running_mean, running_var):
    return torch.ops.aten._native_batch_norm_legit_no_training.default(x, weight, None, running_mean, running_var, 0.1, 1e-05)

def inputs():
    x = torch.tensor([[1.0, 2.0]], dtype=torch.float16)
    weight = torch.tensor([0.0, 0.0], dtype=torch.float16)
    running_mean = torch.tensor([-4000.0, -4000.0], dtype=torch.float16)
    running_var = torch.tensor([0.0001, 0.0, 0.0, 0.0001], dtype=torch.float16)
    running_var = running_var.as_strided([2], [3])
    return x, weight, running_mean, running_var

tested = fn
expected = fn(*[x.double().contiguous() for x in inputs()])[0].to(torch.float16)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e-07, equal_nan=True)
