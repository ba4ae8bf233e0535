# On eager, output[0, 0, 0, 0] is nan, expected 1 (2 of 4 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch

def fn(x, weight):
    return torch.conv_transpose2d(x, weight)

def inputs():
    x = torch.tensor([[[[1.0, -inf]]]], dtype=torch.bfloat16)
    weight = torch.tensor([1.0, 2.0], dtype=torch.bfloat16)
    weight = weight.as_strided([1, 2, 1, 1], [2, 1, 2, 2])
    return x, weight

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double().contiguous() for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0.12, equal_nan=True)
