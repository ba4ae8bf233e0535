# On eager, output 0[0, 1] is nan, expected 1 (1 of 2 elements are wrong)
# Seen with torch 2.11.0+cu130 on AVX512.
from math import nan
import torch
import ctypes

def fn(x, bias):
    return torch.native_group_norm(x, None, bias, 1, 2, 1, 2, 1e-05)

def inputs():
    x_memory = torch.tensor([1.0, 2.0])
    x_memory = torch.cat([x_memory, x_memory.new_full([64], nan)])  # no input's
    x = x_memory.as_strided([1, 2], [2, 1])
    bias_memory = torch.tensor([1.0])
    bias_memory = torch.cat([bias_memory, bias_memory.new_full([64], nan)])  # no input's
    bias = bias_memory.as_strided([2], [0])
    x.requires_grad_()
    return x, bias

torch.set_num_threads(1)
tested = fn
ctypes.CDLL(None).mallopt(-6, 1)  # glibc now fills new memory with garbage
expected = fn(*[x.double().contiguous() for x in inputs()])[0].to(torch.float32)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=0.00076, equal_nan=True)
