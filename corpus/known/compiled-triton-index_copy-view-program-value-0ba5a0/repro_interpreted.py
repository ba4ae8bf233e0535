# On compiled-triton, output is 1065353216, expected 1
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x0, index5, source5):
    t0 = x0.view(torch.int32)
    return t0.index_copy_(0, index5, source5)

def inputs():
    x0 = torch.tensor(1.0)
    index5 = torch.tensor(0, dtype=torch.int64)
    source5 = torch.tensor(1, dtype=torch.int32)
    return x0, index5, source5

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected)
