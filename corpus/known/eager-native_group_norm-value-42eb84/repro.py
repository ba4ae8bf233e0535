# On eager, output 2 is 0.413843, expected 0.413906; off by 6.3e-05 (1.5e-04 of it), rounding explains 6e-06
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.native_group_norm(x, None, None, 1, 1, 2, 1, 1e-05)

def inputs():
    x = torch.tensor([116.34951, 111.5175])
    x = x.as_strided([1, 1, 2, 1], [2, 1, 1, 1])
    return (x,)

tested = fn
expected = fn(*[x.double().contiguous() for x in inputs()])[2].to(torch.float32)
actual = tested(*inputs())[2]
torch.testing.assert_close(actual, expected, rtol=0, atol=6.1e-06, equal_nan=True)
