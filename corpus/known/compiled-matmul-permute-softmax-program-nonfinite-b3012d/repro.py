# On compiled, output[0, 0, 0, 0] is 0, expected nan (4 of 4 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
from math import nan
import torch

def fn(x0, x1, x2):
    t0 = torch.permute(x0, [0, 2, 1, 3])
    t1 = torch.permute(x1, [0, 2, 1, 3])
    t2 = torch.permute(x2, [0, 2, 1, 3])
    t3 = torch.permute(t1, [0, 1, 3, 2])
    t4 = torch.matmul(t0, t3)
    t5 = torch.softmax(t4, -1)
    return torch.matmul(t5, t2)

def inputs():
    x0 = torch.tensor([[[[1.0, 2.0], [3.0, 4.0]]]])
    x1 = torch.full([1, 2, 2, 2], nan)
    x2 = torch.arange(1, 9).to(torch.float32).reshape([1, 2, 2, 2])
    return x0, x1, x2

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
