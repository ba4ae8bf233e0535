# On eager, output 0[0, 1, 0] is -0.804978, expected 3.58697e-06 (4 of 4 elements are wrong); off by 0.8,
# rounding explains 4.3e-06
# Seen with torch 2.11.0+cu130 on AVX512.
import torch

def fn(x, grad_out, mean, rstd):
    return torch.ops.aten.native_group_norm_backward.default(grad_out, x, mean, rstd, None, 1, 2, 2, 1, [True, False, False])

def inputs():
    x = torch.tensor([[[1.0, 2.0], [3.0, 4.0]]])
    grad_out = torch.tensor([1.0, 3.0, 2.0, 4.0])
    grad_out = grad_out.as_strided([1, 2, 2], [1, 1, 2])
    mean = torch.tensor([[2.5]])
    rstd = torch.tensor([[0.8944236]])
    return x, grad_out, mean, rstd

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double().contiguous() for x in inputs()])[0].to(torch.float32)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=1.9e-05, equal_nan=True)
