# On eager, output[5] is 6, expected nan (1 of 8 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
from math import nan
import torch

def fn(grad_output, self_or_result):
    return torch.ops.aten.elu_backward.default(grad_output, 1, 1, 1, False, self_or_result)

def inputs():
    grad_output = torch.arange(1, 9).to(torch.float32)
    self_or_result = torch.tensor([1.0, 1.0, 1.0, 1.0, 1.0, nan, 1.0, 1.0])
    return grad_output, self_or_result

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.4e-05, equal_nan=True)
