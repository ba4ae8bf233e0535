# On eager, output 0[0, 0, 0] is nan, expected -4.00531e-05 (2 of 2 elements are wrong); it reads memory that
# is not an input's
# Seen with torch 2.11.0+cu130 on AVX512.
from math import nan
import torch
import ctypes

def fn(x, grad_out, mean, rstd):
    return torch.ops.aten.native_group_norm_backward.default(grad_out, x, mean, rstd, None, 1, 1, 2, 1, [True, False, False])

def inputs():
    x_memory = torch.tensor([1.0, 2.0])
    x_memory = torch.cat([x_memory, x_memory.new_full([64], nan)])  # no input's
    x = x_memory.as_strided([1, 1, 2], [2, 2, 1])
    grad_out_memory = torch.tensor([1.0, nan, 2.0])
    grad_out_memory = torch.cat([grad_out_memory, grad_out_memory.new_full([64], nan)])  # no input's
    grad_out = grad_out_memory.as_strided([1, 1, 2], [4, 4, 2])
    mean_memory = torch.tensor([1.5])
    mean_memory = torch.cat([mean_memory, mean_memory.new_full([64], nan)])  # no input's
    mean = mean_memory.as_strided([1, 1], [1, 1])
    rstd_memory = torch.tensor([1.99996])
    rstd_memory = torch.cat([rstd_memory, rstd_memory.new_full([64], nan)])  # no input's
    rstd = rstd_memory.as_strided([1, 1], [1, 1])
    return x, grad_out, mean, rstd

torch.set_num_threads(1)
tested = fn
ctypes.CDLL(None).mallopt(-6, 1)  # glibc now fills new memory with garbage
expected = fn(*[x.double().contiguous() for x in inputs()])[0].to(torch.float32)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=2.4e-05, equal_nan=True)
