# On compiled-dynamic, output is 0, expected 1
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.amin(x, [0])

def inputs():
    x = torch.arange(1, 17).to(torch.int8)
    return (x,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=True, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0)
