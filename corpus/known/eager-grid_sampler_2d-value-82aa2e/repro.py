# On eager, output[0, 0, 0, 198] is 0.5, expected 1 (1 of 512 elements are wrong); off by 0.5 (50%), rounding
# explains 0.077
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, grid):
    return torch.grid_sampler_2d(x, grid, 0, 2, False)

def inputs():
    x = torch.ones([1, 1, 1, 129], dtype=torch.bfloat16)
    x[0, 0, 0, 70] = 0.0
    grid = torch.ones([1, 1, 512, 2], dtype=torch.bfloat16)
    grid[0, 0, 198, 0] = 1.945
    return x, grid

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0.078, equal_nan=True)
