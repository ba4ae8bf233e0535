# On compiled, output[4] is 1, expected 3 (1 of 5 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0):
    t0 = x0[:-2]
    t1 = torch.slice_scatter(x0, t0, 0, 2)
    return x0.copy_(t1)

def inputs():
    x0 = torch.arange(1, 6).to(torch.float32)
    return (x0,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
