# On compiled, output is 0.25, expected 1; off by 0.75 (75%), rounding explains 2.6e-06
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, grad_output):
    return torch.ops.aten.avg_pool2d_backward.default(grad_output, x, [2, 2], [], [0, 0], True, True, None)

def inputs():
    x = torch.tensor([[[[1.0]]]])
    grad_output = torch.tensor([[[[1.0]]]])
    return x, grad_output

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.7e-06, equal_nan=True)
