# On compiled, output is 4, expected 3; off by 1 (33%), rounding explains 5.7e-06
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, indices0_3):
    t0 = x1.to(copy=True)
    return x1.index_put_([indices0_3], t0, True)

def inputs():
    x1 = torch.tensor([1.0])
    indices0_3 = torch.tensor([0, 0], dtype=torch.int64)
    return x1, indices0_3

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
