# On compiled, output[0, 0, 0, 0] is nan, expected 6 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch

def fn(x0, weight0):
    return torch.conv2d(x0, weight0)

def inputs():
    x0 = torch.tensor([[[[1.0, -inf]], [[1.0, 1.0]], [[1.0, 1.0]]]], dtype=torch.bfloat16)
    weight0 = torch.tensor([[[[1.0]], [[2.0]], [[3.0]]]], dtype=torch.bfloat16)
    return x0, weight0

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 0, 0, 0], expected[0, 0, 0, 0], rtol=0, atol=0.34, equal_nan=True)
