# On eager, output is inf, expected 20
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, target):
    return torch.nn.functional.soft_margin_loss(x, target)

def inputs():
    x = torch.tensor([-20.0], dtype=torch.float16)
    target = torch.tensor([1.0], dtype=torch.float16)
    return x, target

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0.14, equal_nan=True)
