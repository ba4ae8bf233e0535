# On compiled-dynamic, output[1] is -9223372036854775802, expected -1 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, n0):
    t0 = x1[:n0:2]
    t1 = torch.neg(t0)
    return x1.copy_(t1)

def inputs():
    x1 = torch.tensor([1, 2], dtype=torch.int64)
    return x1, 1

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=True, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected)
