# On eager, output 1[0, 0, 0, 1] is 0.00683594, expected 0 (1 of 2 elements are wrong); off by 0.0068,
# rounding explains 0.004
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, grid, grad_output):
    return torch.ops.aten.grid_sampler_2d_backward.default(grad_output, x, grid, 2, 1, False, [True, True])

def inputs():
    x = torch.tensor([[[[1.0], [1.0]]]], dtype=torch.float16)
    grid = torch.tensor([[[[1.0, 0.99]]]], dtype=torch.float16)
    grad_output = torch.tensor([[[[1.0]]]], dtype=torch.float16)
    return x, grid, grad_output

tested = fn
expected = fn(*[x.double() for x in inputs()])[1].to(torch.float16)
actual = tested(*inputs())[1]
torch.testing.assert_close(actual[0, 0, 0, 1], expected[0, 0, 0, 1], rtol=0, atol=0.0041, equal_nan=True)
