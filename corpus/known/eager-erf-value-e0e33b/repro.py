# On eager, output is -0, expected -1.13048e-12; off by 1.13e-12 (100%), rounding explains 4.4e-14
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.erf(x)

def inputs():
    x = torch.tensor(-1e-12, dtype=torch.bfloat16)
    return (x,)

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=4.5e-14, equal_nan=True)
