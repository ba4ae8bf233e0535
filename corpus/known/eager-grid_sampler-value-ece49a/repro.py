# On eager, output[0, 0, 0, 1] is 4.00391, expected 3.95469 (1 of 2 elements are wrong); off by 0.0492 (1%),
# rounding explains 0.028
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, grid):
    return torch.grid_sampler(x, grid, 2, 2, True)

def inputs():
    x = torch.tensor([[[[1.0, 2.0], [3.0, 4.0]]]], dtype=torch.float16)
    grid = torch.tensor([[[[1.0, 1.0], [0.743, 0.993]]]], dtype=torch.float16)
    return x, grid

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 0, 0, 1], expected[0, 0, 0, 1], rtol=0, atol=0.029, equal_nan=True)
