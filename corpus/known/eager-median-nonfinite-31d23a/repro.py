# aten.median.dim on eager: output 0 is nan, expected 1
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.ops.aten.median.dim(x, 0)

def inputs():
    x = torch.tensor([1.0])
    x = x.expand([2])
    return (x,)

tested = fn
expected = fn(*[x.double().contiguous() for x in inputs()])[0].to(torch.float32)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
