# On compiled-triton, output[1] is -0, expected -2 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x0):
    t0 = x0.unfold(0, 1, 2)
    t1 = t0.copy_(t0)
    return torch.neg(x0)

def inputs():
    x0 = torch.tensor([1.0, 2.0])
    return (x0,)

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
