# On compiled-triton, x0 afterwards[0] is 3, expected 1 (2 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x0, view0):
    t0 = torch.ops.aten.squeeze_.dim(view0, 0)
    return torch.ops.aten.fill_.Scalar(t0, 3)

def inputs():
    x0_memory = torch.tensor([1.0, 1.0])
    x0 = x0_memory.as_strided([2], [1])
    view0 = x0_memory.as_strided([1], [1], 1)
    return x0, view0

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
fn(*(args := inputs()))
expected = args[0]
tested(*(args := inputs()))
actual = args[0]
torch.testing.assert_close(actual, expected, equal_nan=True)
