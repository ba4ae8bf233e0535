# aten.prod.dim_int on eager: output is -inf, expected -24413.1674
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.prod(x, 0)

def inputs():
    x = torch.tensor([[-1.15], [-65504.0], [-0.324]], dtype=torch.float16)
    return (x,)

tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.2e+02, equal_nan=True)
