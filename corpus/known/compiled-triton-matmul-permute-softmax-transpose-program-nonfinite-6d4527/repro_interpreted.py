# On compiled-triton, output is 0, expected nan
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch
import difftest.backends.triton.h100

def fn(x0, x1, x2):
    t0 = torch.permute(x0, [0, 2, 1, 3])
    t1 = torch.permute(x1, [0, 2, 1, 3])
    t2 = torch.permute(x2, [0, 2, 1, 3])
    t3 = torch.transpose(t1, -2, -1)
    t4 = torch.matmul(t0, t3)
    t5 = torch.softmax(t4, -1)
    return torch.matmul(t5, t2)

def inputs():
    x0 = torch.tensor([[[[inf]]]])
    x1 = torch.tensor([[[[-0.3]]]])
    x2 = torch.tensor([[[[1.0]]]])
    return x0, x1, x2

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
