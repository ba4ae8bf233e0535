# On eager, output is 0.570312, expected 1; off by 0.43 (43%), rounding explains 0.039
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.ops.aten._adaptive_avg_pool3d.default(x, [1, 1, 1])

def inputs():
    x = torch.ones([1, 1, 7, 1, 64], dtype=torch.bfloat16)
    return (x,)

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0.04, equal_nan=True)
