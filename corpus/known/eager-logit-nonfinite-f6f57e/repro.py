# On eager, output is inf, expected 13.8155
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.logit(x, 1e-06)

def inputs():
    x = torch.tensor(1.0, dtype=torch.bfloat16)
    return (x,)

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=20, equal_nan=True)
