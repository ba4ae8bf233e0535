# On compiled-dynamic, output[2] is nan, expected 0 (2 of 4 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1):
    t0 = torch.div(x1, 2)
    return torch.softmax(t0, 0)

def inputs():
    x1 = torch.tensor([2592731444133335467, 1, -7819035458915480968, 1], dtype=torch.int64)
    return (x1,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=True, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual[2], expected[2], rtol=0, atol=1.2e-38, equal_nan=True)
