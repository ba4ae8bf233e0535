# On eager, output 0[0, 1] is nan, expected 2.82842 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, weight, running_mean, running_var, grad_out):
    return torch.ops.aten.native_batch_norm_backward.default(grad_out, x, weight, running_mean, running_var, None, None, False, 1e-05, [True, True, True])

def inputs():
    x = torch.tensor([[1.0, 2.0]])
    weight = torch.tensor([1.0, 0.0, 0.0, 2.0])
    weight = weight.as_strided([2], [3])
    running_mean = torch.tensor([1.0, 2.0])
    running_var = torch.tensor([1.0, 2.0])
    grad_out = torch.tensor([[1.0, 2.0]])
    return x, weight, running_mean, running_var, grad_out

tested = fn
expected = fn(*[x.double().contiguous() for x in inputs()])[0].to(torch.float32)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=7.4e-06, equal_nan=True)
