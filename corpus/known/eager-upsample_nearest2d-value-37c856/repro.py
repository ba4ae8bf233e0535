# aten.upsample_nearest2d.vec on eager: output[0, 0, 0, 2] is 2, expected 1 (2 of 8 elements are wrong); off
# by 8.4e+06 ulps, eager by 0, budget 4
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.ops.aten.upsample_nearest2d.vec(x, None, [2.0, 2.3])

def inputs():
    x = torch.tensor([[[[1.0, 2.0]]]])
    return (x,)

tested = fn
actual = tested(*inputs())
expected = torch.tensor(1.0, dtype=torch.float64).to(torch.float32)  # worked out in float64
torch.testing.assert_close(actual[0, 0, 0, 2], expected, rtol=0, atol=4.8e-07, equal_nan=True)
