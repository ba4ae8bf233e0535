# On eager, output 0 is nan, expected 1
# Seen with torch 2.14.1+cu130 on AVX2.
from math import nan
import torch
import ctypes

def fn(x):
    return torch.median(x, 0)

def inputs():
    x_memory = torch.tensor([1.0])
    x_memory = torch.cat([x_memory, x_memory.new_full([64], nan)])  # no input's
    x = x_memory.as_strided([2], [0])
    return (x,)

torch.set_num_threads(1)
tested = fn
ctypes.CDLL(None).mallopt(-6, 1)  # glibc now fills new memory with garbage
expected = fn(*[x.double().contiguous() for x in inputs()])[0].to(torch.float32)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, equal_nan=True)
