# aten.grid_sampler_2d_backward.default on eager: output 1[0, 0, 0, 0] is nan, expected 0 (2 of 2 elements are
# wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, grid, grad_output):
    return torch.ops.aten.grid_sampler_2d_backward.default(grad_output, x, grid, 0, 0, True, [True, True])

def inputs():
    x = torch.tensor([[[[-65504.0]]]], dtype=torch.float16)
    grid = torch.tensor([[[[1.0, 2.0]]]], dtype=torch.float16)
    grad_output = torch.tensor([[[[1.3]]]], dtype=torch.float16)
    return x, grid, grad_output

tested = fn
expected = fn(*[x.double() for x in inputs()])[1].to(torch.float16)
actual = tested(*inputs())[1]
torch.testing.assert_close(actual, expected, rtol=0, atol=3.4e+02, equal_nan=True)
