# On compiled, output[1] is 0, expected -2 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1):
    t0 = torch.neg(x1)
    t1 = t0.unfold(0, 1, 2)
    t2 = t1.neg_()
    return t0

def inputs():
    x1 = torch.tensor([1.0, 2.0])
    return (x1,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
