# On compiled-triton, output is 1.67918, expected 3; off by 1.32 (44%), eager by 0, rounding explains 1e-05
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x0, x1, other4):
    t0 = torch.transpose(x0, -2, -1)
    t1 = torch.matmul(x1, t0)
    t2 = torch.mul(t1, 0.125)
    t3 = torch.softmax(t2, -3)
    return torch.matmul(t3, other4)

def inputs():
    x0 = torch.tensor([[[1.0, 2.0], [3.0, 4.0]]])
    x1 = torch.tensor([[[[1.0, 2.0]]]])
    other4 = torch.tensor([[[1.0], [2.0]]])
    return x0, x1, other4

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
