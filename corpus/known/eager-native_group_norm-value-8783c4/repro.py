# On eager, output 0[0, 1, 0, 0] is -188.51, expected -0.999986 (2 of 2 elements are wrong); off by 1.9e+02,
# rounding explains 0.2
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.native_group_norm(x, None, None, 1, 2, 1, 1, 1e-05)

def inputs():
    x = torch.tensor([114105.445, 114104.266])
    x = x.as_strided([1, 2, 1, 1], [2, 1, 2, 2])
    return (x,)

tested = fn
expected = fn(*[x.double().contiguous() for x in inputs()])[0].to(torch.float32)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=0.21, equal_nan=True)
