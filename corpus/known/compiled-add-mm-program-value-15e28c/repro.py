# On compiled, output[0, 0] is 8, expected 7 (2 of 2 elements are wrong); off by 1 (14%), eager by 0, rounding
# explains 2e-05
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, mat2_0, other1):
    t0 = torch.mm(x0, mat2_0)
    return torch.add(t0, other1, alpha=0)

def inputs():
    x0 = torch.tensor([[1.0, 2.0]])
    mat2_0 = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    other1 = torch.tensor(1.0)
    return x0, mat2_0, other1

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
