# On compiled-dynamic, output[1, 0] is 4.76341e+139, expected 0.46134 (1 of 2 elements are wrong); off by
# 4.8e+139, rounding explains 0.88
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, other):
    return torch.remainder(x, other)

def inputs():
    x = torch.tensor([[1.0], [-4.26e+155]], dtype=torch.float64)
    other = torch.tensor([[0.4800000000000001]], dtype=torch.float64)
    return x, other

tested = torch.compile(fn, dynamic=True, fullgraph=True)
expected = fn(*[x.double() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual[1, 0], expected[1, 0], rtol=0, atol=0.88, equal_nan=True)
