# On eager, output[0] is nan, expected -4.2039e-45 (16 of 16 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, other):
    return torch.remainder(x, other)

def inputs():
    x = torch.tensor([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0,
        10.0])
    other = torch.tensor([-1e-44])
    return x, other

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e-38, equal_nan=True)
