# On compiled, output 1[0, 0, 0] is -1, expected 0 (1 of 2 elements are wrong), and not because of a tie
# Seen with torch 2.14.1+cu130 on AVX2.
from math import inf
import torch

def fn(x):
    return torch.max_pool1d_with_indices(x, [2], [1], [1])

def inputs():
    x = torch.tensor([[[-inf]]])
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()])[1]
actual = tested(*inputs())[1]
torch.testing.assert_close(actual[0, 0, 0], expected[0, 0, 0], rtol=0, atol=0)
