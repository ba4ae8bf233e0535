# aten.native_batch_norm_backward.default on eager: output 0[0, 1] is -inf, expected -0.000331908068 (2 of 4
# elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, grad_out, save_mean, save_invstd):
    return torch.ops.aten.native_batch_norm_backward.default(grad_out, x, None, None, None, save_mean, save_invstd, True, 1e-05, [True, False, False])

def inputs():
    x = torch.tensor([1.0, 1.0, -10000.0, 1.0], dtype=torch.float16)
    x = x.as_strided([2, 2], [1, 2])
    grad_out = torch.tensor([[1.0, 10000.0], [1.0, 1.0]], dtype=torch.float16)
    save_mean = torch.tensor([1.0, -5000.0], dtype=torch.float16)
    save_invstd = torch.tensor([316.2, 0.0002], dtype=torch.float16)
    return x, grad_out, save_mean, save_invstd

tested = fn
expected = fn(*[x.double().contiguous() for x in inputs()])[0].to(torch.float16)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=1.6e+02, equal_nan=True)
