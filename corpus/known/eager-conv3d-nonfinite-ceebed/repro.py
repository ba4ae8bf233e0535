# On eager, output[0, 0, 0, 0, 0] is nan, expected inf (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch

def fn(x, weight):
    return torch.conv3d(x, weight, None, [1, 1, 1], 'same')

def inputs():
    x = torch.tensor([[[[[inf, inf]]]]], dtype=torch.bfloat16)
    weight = torch.arange(1, 9).to(torch.bfloat16).reshape([1, 1, 2, 2, 2])
    return x, weight

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e-38, equal_nan=True)
