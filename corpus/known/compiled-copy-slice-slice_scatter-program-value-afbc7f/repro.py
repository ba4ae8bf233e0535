# On compiled, output[2] is 1, expected 2 (1 of 3 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0):
    t0 = x0[:-1]
    t1 = torch.slice_scatter(x0, t0, 0, 1)
    return x0.copy_(t1)

def inputs():
    x0 = torch.tensor([1.0, 2.0, 3.0])
    return (x0,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
