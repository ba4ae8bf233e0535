# On eager, output 0 is 8192, expected 12815.4; off by 4.62e+03 (36%), rounding explains 3.6e+02
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, grid, grad_output):
    return torch.ops.aten.grid_sampler_2d_backward.default(grad_output, x, grid, 0, 0, False, [True, True])

def inputs():
    x = torch.tensor([[[[1.0]]]], dtype=torch.bfloat16)
    grid = torch.full([1, 512, 1, 2], 0.9, dtype=torch.bfloat16)
    grad_output = torch.load(__file__.removesuffix('repro.py') + 'grad_output-0.pt', 'cpu')
    return x, grid, grad_output

tested = fn
expected = fn(*[x.double() for x in inputs()])[0].to(torch.bfloat16)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=3.6e+02, equal_nan=True)
