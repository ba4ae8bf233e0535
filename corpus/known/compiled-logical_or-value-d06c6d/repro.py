# On compiled, output is 1, expected 0
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, other):
    return torch.logical_or(x, other)

def inputs():
    x = torch.tensor([[0]], dtype=torch.uint8)
    other = torch.tensor(-2147483648, dtype=torch.int32)
    return x, other

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0)
