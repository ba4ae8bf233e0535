# On compiled, output[0, 0] is nan, expected 5 (4 of 4 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, x3, other4):
    t0 = torch.t(x1)
    t1 = t0.to(torch.bfloat16)
    t2 = torch.matmul(x3, t1)
    return torch.mul(t2, other4)

def inputs():
    x1 = torch.tensor([[1, 2], [3, 4]], dtype=torch.int8)
    x3 = torch.tensor([[1.0, 2.0], [3.0, 4.0]], dtype=torch.bfloat16)
    other4 = torch.tensor([1.0, 2.0], dtype=torch.bfloat16)
    return x1, x3, other4

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=5.2, equal_nan=True)
