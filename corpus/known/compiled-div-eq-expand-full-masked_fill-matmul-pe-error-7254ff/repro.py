# On compiled, RuntimeError: shape '[2, 1, 1, 2]' is invalid for input of size 2
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch

def fn(x0, x1, x2, x6):
    t0 = torch.permute(x0, [0, 2, 1, 3])
    t1 = torch.permute(x1, [0, 2, 1, 3])
    t2 = torch.permute(x2, [0, 2, 1, 3])
    t3 = torch.div(t0, 1.7320508075688772)
    t4 = torch.transpose(t1, -2, -1)
    t5 = torch.matmul(t3, t4)
    t6 = torch.eq(x6, 0)
    t7 = t6.view([2, 1, 1, -1])
    t8 = t7.expand([2, 2, 2, 2])
    t9 = torch.full([], -inf, dtype=torch.float32, device='cpu')
    t10 = torch.masked_fill(t5, t8, t9)
    t11 = torch.softmax(t10, -1)
    return torch.matmul(t11, t2)

def inputs():
    x0 = torch.arange(1, 9).to(torch.float32).reshape([2, 2, 1, 2])
    x1 = torch.arange(1, 9).to(torch.float32).reshape([1, 2, 2, 2])
    x2 = torch.tensor([[[[1.0]], [[2.0]]], [[[3.0]], [[4.0]]]])
    x6 = torch.tensor([1.0, 2.0])
    return x0, x1, x2, x6

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
