# On eager, output[425, 0] is nan, expected 0 (2 of 1024 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return x.sigmoid_()

def inputs():
    x = torch.full([512], complex(1.0, 0.0), dtype=torch.complex64)
    x[425] = complex(-712.68054, -0.008135563)
    return (x,)

tested = fn
expected = fn(*[x.to(torch.complex128) for x in inputs()]).to(torch.complex64)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.6e-06, equal_nan=True)
