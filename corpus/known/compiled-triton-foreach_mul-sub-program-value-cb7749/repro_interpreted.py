# On compiled-triton, output is 1, expected 0
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x1, other1, self1_2, other1_2):
    t0 = x1.sub_(other1)
    t1 = torch._foreach_mul_([other1, self1_2], [x1, other1_2])
    return t0

def inputs():
    x1 = torch.tensor([[[1.0]]])
    other1 = torch.tensor([[[1.0]]])
    self1_2 = torch.tensor(1.0)
    other1_2 = torch.tensor(1.0)
    return x1, other1, self1_2, other1_2

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
