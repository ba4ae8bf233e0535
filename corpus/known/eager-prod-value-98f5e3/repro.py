# aten.prod.dim_int on eager: output is -0, expected -1.00271791e-06; off by 17 ulps, eager by 17, budget 6
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.prod(x, 0)

def inputs():
    x = torch.tensor([[1e-05], [1e-05], [-10000.0]], dtype=torch.float16)
    return (x,)

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=3.6e-07, equal_nan=True)
