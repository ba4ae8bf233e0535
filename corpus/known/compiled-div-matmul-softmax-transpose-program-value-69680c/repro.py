# On compiled, output[1, 1, 0, 0] is 20, expected 15 (4 of 8 elements are wrong); off by 5 (33%), eager by 0,
# rounding explains 0.0022
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, x1, other4):
    t0 = torch.transpose(x0, -2, 2)
    t1 = torch.matmul(x1, t0)
    t2 = torch.div(t1, 0.5)
    t3 = torch.softmax(t2, -1)
    return torch.matmul(t3, other4)

def inputs():
    x0 = torch.tensor([[[[1.0, 2.0], [3.0, 4.0]], [[5.0, 6.0], [7.0, 8.0]]], [[[9.0, 10.0], [10.0,
        10.0]], [[10.0, 10.0], [20.0, 20.0]]]])
    x1 = torch.arange(1, 9).to(torch.float32).reshape([2, 2, 1, 2])
    other4 = torch.tensor([[[[1.0, 2.0], [3.0, 4.0]], [[5.0, 6.0], [7.0, 8.0]]], [[[9.0, 10.0], [10.0,
        10.0]], [[10.0, 10.0], [20.0, 20.0]]]])
    return x0, x1, other4

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual[1, 1, 0, 0], expected[1, 1, 0, 0], rtol=0, atol=0.0022, equal_nan=True)
