# On eager, output 0 is 103, expected 99.1502; off by 3.85 (4%), rounding explains 2.4
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, grid, grad_output):
    return torch.ops.aten.grid_sampler_2d_backward.default(grad_output, x, grid, 0, 0, False, [True, True])

def inputs():
    x = torch.tensor([[[[1.0]]]], dtype=torch.bfloat16)
    grid = torch.load(__file__.removesuffix('repro.py') + 'grid-0.pt', 'cpu')
    grad_output = torch.load(__file__.removesuffix('repro.py') + 'grad_output-1.pt', 'cpu')
    return x, grid, grad_output

tested = fn
expected = fn(*[x.double() for x in inputs()])[0].to(torch.bfloat16)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual[0, 0, 0, 0], expected[0, 0, 0, 0], rtol=0, atol=2.5, equal_nan=True)
