# aten._upsample_bilinear2d_aa.vec on eager: output[0, 0, 3, 0] is 3.5, expected 1.5 (6 of 8 elements are
# wrong); off by 1.7e+07 ulps, eager by 1.7e+07, budget 104
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.ops.aten._upsample_bilinear2d_aa.vec(x, None, False, [2.0, 0.5])

def inputs():
    x = torch.tensor([1.0, 5.0, 2.0, 6.0, 3.0, 7.0, 4.0, 8.0])
    x = x.as_strided([1, 2, 2, 2], [8, 1, 4, 2])
    return (x,)

tested = fn
expected = fn(*[x.double().contiguous() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.1e-05, equal_nan=True)
