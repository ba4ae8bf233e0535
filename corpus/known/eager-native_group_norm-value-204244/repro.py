# On eager, output 0[0, 0, 0, 0, 0] is -0.211975, expected -0.20971 (2 of 2 elements are wrong); off by
# 0.00227 (1%), rounding explains 0.00033
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x0):
    return torch.native_group_norm(x0, None, None, 1, 2, 1, 1, 1e-05)

def inputs():
    x0 = torch.tensor([1.0, 1.0013565])
    x0 = x0.as_strided([1, 2, 1, 1, 1], [2, 1, 2, 2, 2])
    return (x0,)

tested = fn
expected = fn(*[x.double().contiguous() for x in inputs()])[0].to(torch.float32)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=0.00033, equal_nan=True)
