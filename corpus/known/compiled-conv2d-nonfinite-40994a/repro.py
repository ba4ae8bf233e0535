# On compiled, output[0, 0, 0, 0] is nan, expected 1 (2 of 8 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
from math import nan
import torch

def fn(x0, weight0):
    return torch.conv2d(x0, weight0, None, [1, 1], [0, 0], [1, 1], 2)

def inputs():
    x0 = torch.tensor([[[[1.0, 1.0]], [[nan, 1.0]]]], dtype=torch.bfloat16)
    weight0 = torch.tensor([[[[1.0]]], [[[2.0]]], [[[3.0]]], [[[4.0]]]], dtype=torch.bfloat16)
    return x0, weight0

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 0, 0, 0], expected[0, 0, 0, 0], equal_nan=True)
