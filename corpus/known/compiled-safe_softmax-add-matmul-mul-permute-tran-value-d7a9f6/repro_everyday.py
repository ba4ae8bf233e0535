# On compiled, output[0, 0, 0, 0] is 2.76159, expected 2.99505 (2 of 2 elements are wrong); off by 0.233 (8%),
# eager by 2.1e-07, rounding explains 1.1e-05
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, x1, x2, other5):
    t0 = torch.permute(x0, [0, 2, 1, 3])
    t1 = torch.permute(x1, [0, 2, 1, 3])
    t2 = torch.permute(x2, [0, 2, 1, 3])
    t3 = torch.permute(t1, [0, 1, 3, 2])
    t4 = torch.matmul(t0, t3)
    t5 = torch.add(t4, other5, alpha=0)
    t6 = torch.softmax(t5, -1)
    return torch.matmul(t6, t2)

def inputs():
    x0 = torch.tensor([[[[1.0, 2.0]]]])
    x1 = torch.tensor([[[[1.0, 2.0]], [[3.0, 4.0]]]])
    x2 = torch.tensor([[[[1.0, 2.0]], [[3.0, 4.0]]]])
    other5 = torch.tensor([[5.0, 1.0]])
    return x0, x1, x2, other5

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
