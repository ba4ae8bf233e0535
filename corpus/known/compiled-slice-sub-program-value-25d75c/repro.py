# On compiled, output[0] is 0, expected 2 (2 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, view0):
    t0 = view0.sub_(-1)
    return x0[:2]

def inputs():
    x0_memory = torch.tensor([0.0, 0.0, 0.0, 1.0, 2.0])
    x0 = x0_memory.as_strided([2], [1], 3)
    view0 = x0_memory.as_strided([], [], 3)
    return x0, view0

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
