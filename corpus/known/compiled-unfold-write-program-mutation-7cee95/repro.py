# On compiled, x0 afterwards[1] is 0, expected 2 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0):
    t0 = x0.unfold(0, 1, 2)
    return t0.neg_()

def inputs():
    x0 = torch.tensor([1.0, 2.0])
    return (x0,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
fn(*(args := inputs()))
expected = args[0]
tested(*(args := inputs()))
actual = args[0]
torch.testing.assert_close(actual, expected, equal_nan=True)
