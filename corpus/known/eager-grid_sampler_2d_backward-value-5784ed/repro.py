# On eager, output 0[0, 0, 0, 0] is 0.003479, expected -3.81095e-06 (1 of 2 elements are wrong); off by
# 0.00348 (91390%), rounding explains 0.002
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, grid, grad_output):
    return torch.ops.aten.grid_sampler_2d_backward.default(grad_output, x, grid, 2, 0, False, [True, True])

def inputs():
    x = torch.tensor([[[[1.0], [2.0]]]], dtype=torch.float16)
    grid = torch.tensor([[[[1.0, 1.497]]]], dtype=torch.float16)
    grad_output = torch.tensor([[[[1.0]]]], dtype=torch.float16)
    return x, grid, grad_output

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() for x in inputs()])[0].to(torch.float16)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual[0, 0, 0, 0], expected[0, 0, 0, 0], rtol=0, atol=0.002, equal_nan=True)
