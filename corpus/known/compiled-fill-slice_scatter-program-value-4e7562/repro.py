# On compiled, output[0] is 3, expected 1 (6 of 7 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, src1):
    t0 = torch.slice_scatter(x1, src1, 0, None, 3)
    t1 = x1.fill_(3)
    return t0

def inputs():
    x1 = torch.arange(1, 8).to(torch.float32)
    src1 = torch.tensor([1.0, 2.0, 3.0])
    return x1, src1

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
