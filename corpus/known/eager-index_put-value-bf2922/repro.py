# On eager, output is -16.75, expected -18.25; off by 1.5 (8%), rounding explains 0.75
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, indices0, values):
    return torch.index_put(x, [indices0], values, True)

def inputs():
    x = torch.tensor([1.0], dtype=torch.bfloat16)
    indices0 = torch.full([128], 0, dtype=torch.int64)
    values = torch.tensor(-0.15, dtype=torch.bfloat16)
    return x, indices0, values

tested = fn
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0.75, equal_nan=True)
