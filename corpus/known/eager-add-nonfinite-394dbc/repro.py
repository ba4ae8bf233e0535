# On eager, output is nan, expected -inf
# Seen with torch 2.14.1+cu130 on AVX2.
from math import inf
import torch

def fn(x1, other1):
    return torch.add(x1, other1, alpha=2)

def inputs():
    x1 = torch.tensor(-inf, dtype=torch.float16)
    other1 = torch.tensor(32992.0, dtype=torch.float16)
    return x1, other1

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=6e-08, equal_nan=True)
