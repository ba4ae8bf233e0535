# On compiled, output[0] is nan, expected 0 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, target, weight, total_weight, grad_output):
    return torch.ops.aten.nll_loss_backward.default(grad_output, x, target, weight, 1, -100, total_weight)

def inputs():
    x = torch.tensor([1.0, 2.0])
    target = torch.tensor(1, dtype=torch.int64)
    weight = torch.tensor([1.0, 0.0])
    total_weight = torch.tensor(0.0)
    grad_output = torch.tensor(1.0)
    return x, target, weight, total_weight, grad_output

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual[0], expected[0], rtol=0, atol=1.2e-38, equal_nan=True)
