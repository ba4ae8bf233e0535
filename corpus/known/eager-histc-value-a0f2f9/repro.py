# On eager, output is 256, expected 512; off by 256 (50%), rounding explains 20
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.histc(x, 1)

def inputs():
    x = torch.load(__file__.removesuffix('repro.py') + 'x-0.pt', 'cpu')
    return (x,)

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=21, equal_nan=True)
