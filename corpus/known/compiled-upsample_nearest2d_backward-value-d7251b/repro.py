# On compiled, output[0, 0, 7, 0] is 40, expected 20 (4 of 8 elements are wrong); off by 20 (100%), rounding
# explains 7.6e-05
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(grad_output):
    return torch.ops.aten.upsample_nearest2d_backward.default(grad_output, [18, 2], [1, 1, 8, 1], 2.3, 2.3)

def inputs():
    grad_output = torch.tensor([[[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], [7.0, 8.0], [9.0, 10.0], [10.0,
        10.0], [10.0, 10.0], [10.0, 10.0], [10.0, 10.0], [10.0, 10.0], [10.0, 10.0], [10.0, 10.0],
        [10.0, 10.0], [10.0, 10.0], [10.0, 10.0], [10.0, 10.0], [10.0, 10.0], [10.0, 10.0]]]])
    return (grad_output,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 0, 7, 0], expected[0, 0, 7, 0], rtol=0, atol=7.7e-05, equal_nan=True)
