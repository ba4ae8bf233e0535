# On compiled, output[1] is -5.42101e-20, expected -1.80613e-23 (1 of 2 elements are wrong); off by 5.4e-20,
# rounding explains 2e-22
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, other):
    return torch.remainder(x, other)

def inputs():
    x = torch.tensor([1.0, -7e-13])
    other = torch.tensor([1.0, -1.221974e-22])
    return x, other

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual[1], expected[1], rtol=0, atol=2e-22, equal_nan=True)
