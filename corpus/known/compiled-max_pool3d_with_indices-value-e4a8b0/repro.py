# On compiled, output 1[0, 0, 0, 0, 0] is -3, expected 0 (7 of 8 elements are wrong), and not because of a tie
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch

def fn(x):
    return torch.nn.functional.max_pool3d_with_indices(x, [2, 2, 2], [1, 1, 1], [1, 1, 1])

def inputs():
    x = torch.tensor([[[[[-inf]]]]])
    return (x,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()])[1]
actual = tested(*inputs())[1]
torch.testing.assert_close(actual[0, 0, 0, 0, 0], expected[0, 0, 0, 0, 0], rtol=0, atol=0)
