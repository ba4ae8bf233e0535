# aten.mse_loss_backward.default on eager: output is inf, expected 46200.2871
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, target, grad_output):
    return torch.ops.aten.mse_loss_backward.default(grad_output, x, target, 1)

def inputs():
    x = torch.tensor(32992.0, dtype=torch.float16)
    target = torch.tensor(1.0, dtype=torch.float16)
    grad_output = torch.tensor(0.7, dtype=torch.float16)
    return x, target, grad_output

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=3.2e+02, equal_nan=True)
