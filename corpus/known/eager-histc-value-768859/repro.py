# On eager, output[0] is 2, expected 1 (2 of 100 elements are wrong); off by 1 (100%), rounding explains
# 0.0049
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.histc(x)

def inputs():
    x = torch.tensor([1000.0, 1.0], dtype=torch.float16)
    return (x,)

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0.0049, equal_nan=True)
