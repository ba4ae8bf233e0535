# On eager, output is -0.441406, expected -0.399288; off by 0.0421 (11%), rounding explains 0.026
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, grid):
    return torch.grid_sampler(x, grid, 2, 1, True)

def inputs():
    x = torch.tensor([[[[0.0], [-1.0]]]], dtype=torch.bfloat16)
    grid = torch.tensor([[[[1.0, -0.18]]]], dtype=torch.bfloat16)
    return x, grid

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 0, 0, 0], expected[0, 0, 0, 0], rtol=0, atol=0.027, equal_nan=True)
