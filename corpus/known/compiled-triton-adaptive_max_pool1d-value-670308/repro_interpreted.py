# On compiled-triton, output 1[0, 0, 1] is 1, expected 2 (1 of 2 elements are wrong), and not because of a tie
# Seen with torch 2.14.1+cu130 on AVX512.
from math import nan
import torch
import difftest.backends.triton.h100

def fn(x):
    return torch.nn.functional.adaptive_max_pool1d(x, [2], return_indices=True)

def inputs():
    x = torch.tensor([[[1.0, 1.0, nan]]])
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
expected = fn(*[x.double() for x in inputs()])[1]
actual = tested(*inputs())[1]
torch.testing.assert_close(actual[0, 0, 1], expected[0, 0, 1])
