# On compiled, output[0] is -0.126928, expected -4.29497e+09 (1 of 2 elements are wrong); off by 4.29e+09
# (100%), rounding explains 9.2e+03
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x0):
    t0 = torch.div(x0, -1)
    return torch.log_softmax(t0, 0)

def inputs():
    x0 = torch.tensor([2147483647, -2147483647], dtype=torch.int32)
    return (x0,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=9.3e+03, equal_nan=True)
