# On compiled, output[0, 0, 0, 1] is 3.99506, expected 6 (2 of 2 elements are wrong); off by 2 (33%), rounding
# explains 2.1e-05
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, x1, x2):
    t0 = torch.permute(x0, [0, 2, 1, 3])
    t1 = torch.permute(x1, [0, 2, 1, 3])
    t2 = torch.permute(x2, [0, 2, 1, 3])
    t3 = torch.transpose(t1, -2, -1)
    t4 = torch.matmul(t0, t3)
    t5 = torch.softmax(t4, -4)
    return torch.matmul(t5, t2)

def inputs():
    x0 = torch.tensor([[[[1.0, 2.0]]]])
    x1 = torch.tensor([[[[1.0, 2.0]], [[3.0, 4.0]]]])
    x2 = torch.tensor([[[[1.0, 2.0]], [[3.0, 4.0]]]])
    return x0, x1, x2

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.1e-05, equal_nan=True)
