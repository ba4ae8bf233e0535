# aten.scaled_dot_product_attention.default on eager: output[0, 0, 2] is -1.69473953e+38, expected 3 (4 of 6
# elements are wrong); off by 7.1e+44 ulps, eager by 1.3e+07, budget 26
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

tested = fn
expected = fn(*[x.double().contiguous() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.3e-05, equal_nan=True)
