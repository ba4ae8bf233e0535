# On compiled, output is 1, expected -2
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.amax(x, [0])

def inputs():
    x = torch.full([8], -2, dtype=torch.int8)
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0)
