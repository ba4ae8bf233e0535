# On compiled-dynamic, output[0, 0] is 10, expected 5 (4 of 4 elements are wrong); off by 5 (100%), rounding
# explains 1.5e-05
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x1):
    t0 = torch.nn.functional.linear(x1, x1)
    return torch.add(t0, t0, alpha=0)

def inputs():
    x1 = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    return (x1,)

tested = torch.compile(fn, dynamic=True, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=7.4e-05, equal_nan=True)
