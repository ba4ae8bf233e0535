# On compiled, output[1, 0, 0] is 0, expected nan (2 of 4 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch

def fn(x0, x1, mat2_3):
    t0 = torch.transpose(x0, 1, 2)
    t1 = torch.bmm(x1, t0)
    t2 = torch.softmax(t1, -1)
    return torch.bmm(t2, mat2_3)

def inputs():
    x0 = torch.arange(1, 9).to(torch.float32).reshape([2, 2, 2])
    x1 = torch.tensor([[[1.0, 1.0]], [[1.0, -inf]]])
    mat2_3 = torch.arange(1, 9).to(torch.float32).reshape([2, 2, 2])
    return x0, x1, mat2_3

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual[1, 0, 0], expected[1, 0, 0], equal_nan=True)
