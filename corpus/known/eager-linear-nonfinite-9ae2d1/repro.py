# On eager, output[1, 0] is nan, expected inf (4096 of 8192 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch

def fn(x, weight):
    return torch.nn.functional.linear(x, weight)

def inputs():
    x = torch.tensor([[1.0], [inf]], dtype=torch.bfloat16)
    weight = torch.load(__file__.removesuffix('repro.py') + 'weight-0.pt', 'cpu')
    return x, weight

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=56, equal_nan=True)
