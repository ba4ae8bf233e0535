# On eager, output[0, 0, 2] is -1.69474e+38, expected 3 (4 of 6 elements are wrong); off by 1.7e+38, rounding
# explains 6.1e-06
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(query, key, value):
    return torch.ops.aten.scaled_dot_product_attention.default(query, key, value)

def inputs():
    query = torch.tensor([1.0, 2.0, 3.0, 6.0])
    query = query.as_strided([2, 1, 3], [1, 3, 1])
    key = torch.arange(1, 7).to(torch.float32).reshape([2, 1, 3])
    value = torch.arange(1, 7).to(torch.float32).reshape([2, 1, 3])
    return query, key, value

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double().contiguous() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
