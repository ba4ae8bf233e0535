# On compiled, output is 1, expected -1
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x2):
    t0 = torch.arange(2, device='cpu')
    t1 = torch.clamp(t0, 1, 0)
    t2 = torch.index_select(x2, 0, t1)
    t3 = torch.neg(t2)
    return x2.index_put_([t1], t3)

def inputs():
    x2 = torch.tensor([1.0])
    return (x2,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
