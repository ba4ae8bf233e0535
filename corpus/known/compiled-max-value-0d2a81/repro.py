# On compiled, output 0 is 1, expected -1
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.max(x, 0)

def inputs():
    x = torch.full([8], -1, dtype=torch.int8)
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())[0]
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=0)
