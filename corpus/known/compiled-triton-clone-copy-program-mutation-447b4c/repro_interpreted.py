# On compiled-triton, x1 afterwards is -10, expected 1
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x0, x1, src2):
    t0 = torch.clone(x0)
    t1 = x1.copy_(t0)
    return x0.copy_(src2)

def inputs():
    x0 = torch.tensor([[1.0]])
    x1 = torch.tensor([[1.0]])
    src2 = torch.tensor([[-10.0]])
    return x0, x1, src2

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
fn(*(args := inputs()))
expected = args[1]
tested(*(args := inputs()))
actual = args[1]
torch.testing.assert_close(actual, expected, equal_nan=True)
