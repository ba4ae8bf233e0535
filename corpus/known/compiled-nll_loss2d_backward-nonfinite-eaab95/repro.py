# On compiled, output[0, 0, 0, 0] is nan, expected 0 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, target, weight, total_weight, grad_output):
    return torch.ops.aten.nll_loss2d_backward.default(grad_output, x, target, weight, 0, -100, total_weight)

def inputs():
    x = torch.tensor([[[[1.0]], [[2.0]]]], dtype=torch.float64)
    target = torch.tensor([[[1]]], dtype=torch.int64)
    weight = torch.tensor([-1e+155, -1e+155], dtype=torch.float64)
    total_weight = torch.tensor(0.0, dtype=torch.float64)
    grad_output = torch.tensor([[[1e+155]]], dtype=torch.float64)
    return x, target, weight, total_weight, grad_output

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 0, 0, 0], expected[0, 0, 0, 0], rtol=0, atol=2.3e-308, equal_nan=True)
