# On eager, output[0, 0, 2, 4, 0] is -10, expected 1 (1 of 72 elements are wrong); off by 11, rounding
# explains 0.2
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, grid):
    return torch.nn.functional.grid_sample(x, grid, mode='nearest', padding_mode='reflection', align_corners=False)

def inputs():
    x = torch.ones([1, 1, 2, 48, 7], dtype=torch.bfloat16)
    x[0, 0, 0, 44, 3] = -10.0
    grid = torch.ones([1, 3, 6, 4, 3], dtype=torch.bfloat16)
    grid[0, 2, 4, 0, 0] = -0.0
    grid[0, 2, 4, 0, 1] = 5.22
    grid[0, 2, 4, 0, 2] = -0.5
    return x, grid

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0.2, equal_nan=True)
