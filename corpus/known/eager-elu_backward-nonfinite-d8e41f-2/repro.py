# On eager, output[11] is 10, expected nan (1 of 16 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
from math import nan
import torch

def fn(grad_output, self_or_result):
    return torch.ops.aten.elu_backward.default(grad_output, 1, 1, 1, False, self_or_result)

def inputs():
    grad_output = torch.tensor([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 10.0, 10.0, 10.0,
        10.0, 10.0, 10.0])
    self_or_result = torch.ones([16])
    self_or_result[11] = nan
    return grad_output, self_or_result

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.5e-05, equal_nan=True)
