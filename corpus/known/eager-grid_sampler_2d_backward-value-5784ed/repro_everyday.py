# On eager, output 0[0, 0, 0, 0] is -0.125244, expected -0.167038 (1 of 2 elements are wrong); off by 0.0418
# (25%), rounding explains 0.017
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, grid, grad_output):
    return torch.ops.aten.grid_sampler_2d_backward.default(grad_output, x, grid, 2, 0, False, [True, True])

def inputs():
    x = torch.tensor([[[[1.0], [2.0]]]], dtype=torch.float16)
    grid = torch.tensor([1.0, 1.0, 1.0, 1.0, 1.0, 1.497, 1.0, 1.497, 1.0, 1.497], dtype=torch.float16)
    grid = grid.as_strided([1, 1, 5, 2], [10, 1, 2, 1])
    grad_output = torch.arange(1, 6).to(torch.float16).reshape([1, 1, 1, 5])
    return x, grid, grad_output

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double().contiguous() for x in inputs()])[0].to(torch.float16)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual[0, 0, 0, 0], expected[0, 0, 0, 0], rtol=0, atol=0.018, equal_nan=True)
