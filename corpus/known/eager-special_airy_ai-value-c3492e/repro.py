# On eager, output is 0.0304705, expected 0.0304701; off by 3.3e-07 (1.1e-05 of it), rounding explains 6.2e-08
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.special.airy_ai(x)

def inputs():
    x = torch.tensor(2.088943)
    return (x,)

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=6.3e-08, equal_nan=True)
