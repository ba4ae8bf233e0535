# On eager, output 0[0, 0, 1, 0] is -0.109375, expected -0.0581589 (1 of 2 elements are wrong); off by 0.0512
# (88%), rounding explains 0.021
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, grid, grad_output):
    return torch.ops.aten.grid_sampler_2d_backward.default(grad_output, x, grid, 2, 0, True, [True, True])

def inputs():
    x = torch.tensor([[[[1.0], [2.0]]]], dtype=torch.bfloat16)
    grid = torch.tensor([[[[1.0, -2.31]]]], dtype=torch.bfloat16)
    grad_output = torch.tensor([[[[1.0]]]], dtype=torch.bfloat16)
    return x, grid, grad_output

tested = fn
expected = fn(*[x.double() for x in inputs()])[0].to(torch.bfloat16)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual[0, 0, 1, 0], expected[0, 0, 1, 0], rtol=0, atol=0.021, equal_nan=True)
