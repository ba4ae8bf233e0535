# On eager, output 0[0, 1] is nan, expected 0 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, running_mean, running_var):
    return torch.ops.aten._native_batch_norm_legit_no_training.default(x, None, None, running_mean, running_var, 0.1, 1e-12)

def inputs():
    x = torch.tensor([[1.0, 1.0]], dtype=torch.float16)
    running_mean = torch.tensor([1.0, 1.0], dtype=torch.float16)
    running_var = torch.tensor([1.0, 0.0, 0.0, 0.0], dtype=torch.float16)
    running_var = running_var.as_strided([2], [3])
    return x, running_mean, running_var

tested = fn
expected = fn(*[x.double().contiguous() for x in inputs()])[0].to(torch.float16)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=3.2e+03, equal_nan=True)
