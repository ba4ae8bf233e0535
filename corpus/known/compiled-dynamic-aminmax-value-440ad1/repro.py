# On compiled-dynamic, output 0 is 1, expected 9
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.aminmax(x)

def inputs():
    x = torch.full([8], 9, dtype=torch.uint8)
    return (x,)

tested = torch.compile(fn, dynamic=True, fullgraph=True)
expected = fn(*inputs())[0]
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=0)
