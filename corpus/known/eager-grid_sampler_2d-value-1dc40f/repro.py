# On eager, output is 0.0252838, expected 0.0288528; off by 0.00357 (12%), rounding explains 0.0023
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, grid):
    return torch.grid_sampler_2d(x, grid, 2, 0, True)

def inputs():
    x = torch.tensor([[[[1.0, 1.0], [1.0, 1.0], [1.0, 0.4]]]], dtype=torch.float16)
    grid = torch.tensor([[[[1.733, 1.738]]]], dtype=torch.float16)
    return x, grid

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 0, 0, 0], expected[0, 0, 0, 0], rtol=0, atol=0.0024, equal_nan=True)
