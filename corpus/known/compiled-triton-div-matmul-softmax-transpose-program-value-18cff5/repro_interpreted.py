# On compiled-triton, output[0, 0, 0, 0] is 1.67918, expected 0.0245039 (4 of 4 elements are wrong); off by
# 1.65 (6753%), eager by 8.2e-10, rounding explains 2.6e-07
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x0, x1, other6):
    t0 = torch.transpose(x0, -2, -1)
    t1 = torch.matmul(x1, t0)
    t2 = torch.div(t1, 8.0)
    t3 = torch.softmax(t2, -3)
    return torch.matmul(t3, other6)

def inputs():
    x0 = torch.tensor([[[[1.0, 2.0], [3.0, 4.0]], [[5.0, 6.0], [7.0, 8.0]]], [[[9.0, 10.0], [10.0,
        10.0]], [[10.0, 10.0], [10.0, 10.0]]]])
    x1 = torch.arange(1, 9).to(torch.float32).reshape([2, 2, 1, 2])
    other6 = torch.arange(1, 9).to(torch.float32).reshape([2, 2, 2, 1])
    return x0, x1, other6

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=5.4e-05, equal_nan=True)
