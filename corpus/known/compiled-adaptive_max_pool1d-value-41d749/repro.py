# On compiled, output 1[0, 0, 1] is 0, expected 1 (1 of 3 elements are wrong), and not because of a tie
# Seen with torch 2.14.1+cu130 on AVX2.
from math import nan
import torch

def fn(x):
    return torch.adaptive_max_pool1d(x, [3])

def inputs():
    x = torch.tensor([[[1.0, nan]]])
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()])[1]
actual = tested(*inputs())[1]
torch.testing.assert_close(actual[0, 0, 1], expected[0, 0, 1], rtol=0, atol=0)
