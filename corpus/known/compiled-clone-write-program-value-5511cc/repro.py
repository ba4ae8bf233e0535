# On compiled, output is 1, expected -1
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, view0):
    t0 = view0.neg_()
    t1 = torch.clone(t0)
    t2 = x0.neg_()
    return t1

def inputs():
    x0_memory = torch.tensor([1.0])
    x0 = x0_memory.as_strided([], [])
    view0 = x0_memory.as_strided([], [])
    return x0, view0

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
