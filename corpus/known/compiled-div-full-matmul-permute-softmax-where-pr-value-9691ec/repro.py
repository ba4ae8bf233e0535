# On compiled, output 2[0, 0, 0, 0] is 0, expected 2 (2 of 2 elements are wrong); off by 2 (100%), eager by 0,
# rounding explains 7e-06
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, x1, x2, condition8):
    t0 = torch.permute(x0, [0, 2, 1, 3])
    t1 = torch.permute(x1, [0, 2, 1, 3])
    t2 = torch.permute(x2, [0, 2, 1, 3])
    t3 = torch.permute(t1, [0, 1, 3, 2])
    t4 = torch.matmul(t0, t3)
    t5 = torch.full([], 0.125, dtype=torch.float32, device='cpu')
    t6 = torch.div(t4, t5)
    t7 = torch.full([], 0, dtype=torch.float32, device='cpu')
    t8 = torch.where(condition8, t6, t7)
    t9 = torch.softmax(t8, -1)
    t10 = torch.matmul(t9, t2)
    return (t1, t2, t10)

def inputs():
    x0 = torch.tensor([[[[1.0, 2.0]]]])
    x1 = torch.tensor([[[[1.0, 2.0]], [[3.0, 4.0]]]])
    x2 = torch.tensor([[[[1.0, 2.0]], [[3.0, 4.0]]]])
    condition8 = torch.tensor([[[False]]], dtype=torch.bool)
    return x0, x1, x2, condition8

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()])[2].to(torch.float32)
actual = tested(*inputs())[2]
torch.testing.assert_close(actual, expected, equal_nan=True)
