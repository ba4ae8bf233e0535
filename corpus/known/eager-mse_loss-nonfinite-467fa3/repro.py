# aten.mse_loss.default on eager: output is inf, expected 41809.1667
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, target):
    return torch.nn.functional.mse_loss(x, target)

def inputs():
    x = torch.ones([24], dtype=torch.float16)
    x[0] = -1000.0
    target = torch.tensor([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 10.0, 10.0, 10.0, 10.0,
        10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0], dtype=torch.float16)
    return x, target

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.9e+02, equal_nan=True)
