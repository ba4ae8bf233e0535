# On eager, output 0 is -0.371094, expected -0.5; off by 0.129 (26%), rounding explains 0.062
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, grid, grad_output):
    return torch.ops.aten.grid_sampler_2d_backward.default(grad_output, x, grid, 2, 1, False, [True, True])

def inputs():
    x = torch.tensor([[[[1.0]]]], dtype=torch.bfloat16)
    grid = torch.tensor([[[[1.0, 0.17]], [[0.11, 1.0]]]], dtype=torch.bfloat16)
    grad_output = torch.tensor([[[[1.5], [-2.0]]]], dtype=torch.bfloat16)
    return x, grid, grad_output

tested = fn
expected = fn(*[x.double() for x in inputs()])[0].to(torch.bfloat16)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=0.063, equal_nan=True)
