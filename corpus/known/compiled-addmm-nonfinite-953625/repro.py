# On compiled, output is nan, expected 1
# Seen with torch 2.14.1+cu130 on AVX512.
from math import nan
import torch

def fn(mat1, mat2, x):
    return torch.addmm(x, mat1, mat2, beta=0)

def inputs():
    mat1 = torch.tensor([[1.0]])
    mat2 = torch.tensor([[1.0]])
    x = torch.tensor([[nan]])
    return mat1, mat2, x

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.3e-06, equal_nan=True)
