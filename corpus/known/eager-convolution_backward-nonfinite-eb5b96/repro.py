# aten.convolution_backward.default on eager: output 1[1, 0, 0] is -inf, expected 3879200 (1 of 2 elements are
# wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, weight, grad_output):
    return torch.ops.aten.convolution_backward.default(grad_output, x, weight, None, [1], [0], [1], False, [0], 1, [True, True, False])

def inputs():
    x = torch.tensor([[[-400.0, -400.0]], [[-400.0, -400.0]]], dtype=torch.float16)
    weight = torch.tensor([[[1.0]], [[2.0]]], dtype=torch.float16)
    grad_output = torch.tensor([[[1.0, 1.0], [300.0, 1.0]], [[1.0, 1.0], [1.0, -10000.0]]],
        dtype=torch.float16)
    return x, weight, grad_output

tested = fn
expected = fn(*[x.double() for x in inputs()])[1].to(torch.float16)
actual = tested(*inputs())[1]
torch.testing.assert_close(actual, expected, rtol=0, atol=2.7e+04, equal_nan=True)
