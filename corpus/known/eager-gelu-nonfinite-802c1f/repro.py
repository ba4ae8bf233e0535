# On eager, output[1] is nan, expected inf (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch

def fn(x):
    return torch.nn.functional.gelu(x)

def inputs():
    x = torch.tensor([1.0, inf])
    return (x,)

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.5e-06, equal_nan=True)
