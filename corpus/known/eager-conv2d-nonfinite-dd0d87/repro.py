# On eager, output[0, 0, 0, 0] is nan, expected 1 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
from math import nan
import torch

def fn(x0, weight0):
    return torch.conv2d(x0, weight0)

def inputs():
    x0 = torch.tensor([1.0, nan], dtype=torch.bfloat16)
    x0 = x0.as_strided([1, 1, 2, 1], [2, 1, 1, 1])
    weight0 = torch.tensor([[[[1.0]]]], dtype=torch.bfloat16)
    return x0, weight0

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double().contiguous() for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0.056, equal_nan=True)
