# On eager, output is 0, expected 1.1297e-08; off by 1.13e-08 (100%), rounding explains 4.4e-10
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.special.erf(x)

def inputs():
    x = torch.tensor(1e-08, dtype=torch.bfloat16)
    return (x,)

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=4.5e-10, equal_nan=True)
