# aten.conv_transpose3d.input on eager: output is nan, expected 0
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, weight):
    return torch.conv_transpose3d(x, weight, None, [1, 1, 1], [1, 0, 1])

def inputs():
    x = torch.full([1, 1, 2, 1, 3], 100.0, dtype=torch.float16)
    weight = torch.tensor([[[[[1000.0]], [[-1000.0]]]]], dtype=torch.float16)
    return x, weight

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=6.4e+02, equal_nan=True)
