# On compiled, output[0] is -inf, expected 8.44983e-42 (2 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, other):
    return torch.remainder(x, other)

def inputs():
    x = torch.tensor([1.0, 2.0])
    other = torch.tensor([1e-40])
    return x, other

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e-38, equal_nan=True)
