# On eager, output 0 is 256, expected 384; off by 128 (33%), rounding explains 15
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, bins):
    return torch.histogram(x, bins)

def inputs():
    x = torch.full([384], -0.0, dtype=torch.bfloat16)
    bins = torch.tensor([-1.0, 0.0], dtype=torch.bfloat16)
    return x, bins

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() for x in inputs()])[0].to(torch.bfloat16)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, equal_nan=True)
