# On compiled, output[1] is 0.000100007, expected 0.0001 (1 of 2 elements are wrong); off by 6.6e-09 (6.6e-05
# of it), rounding explains 2e-10
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.atanh(x)

def inputs():
    x = torch.tensor([1.0, 0.0001])
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual[1], expected[1], rtol=0, atol=2e-10, equal_nan=True)
