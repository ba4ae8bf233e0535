# On eager, output is -3.99351e-06, expected -4.30504e-06; off by 3.12e-07 (7%), rounding explains 1.7e-07
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, indices0, values):
    return torch.index_put(x, [indices0], values, True)

def inputs():
    x = torch.tensor([[-4e-06]], dtype=torch.bfloat16)
    indices0 = torch.full([3, 8], 0, dtype=torch.int64)
    values = torch.tensor(-1.3e-08, dtype=torch.bfloat16)
    return x, indices0, values

tested = fn
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 0], expected[0, 0], rtol=0, atol=1.7e-07, equal_nan=True)
