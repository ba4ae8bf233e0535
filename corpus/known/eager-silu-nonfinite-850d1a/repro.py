# On eager, output[0] is nan, expected 1.62343e-49 (2 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.nn.functional.silu(x, inplace=True)

def inputs():
    x = torch.tensor(complex(-116.9467, 2.6174996), dtype=torch.complex64)
    return (x,)

tested = fn
expected = fn(*[x.to(torch.complex128) for x in inputs()]).to(torch.complex64)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
