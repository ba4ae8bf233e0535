# On compiled, output[0, 0, 2] is -1.69474e+38, expected 3 (2 of 6 elements are wrong); off by 1.7e+38,
# rounding explains 4.9e-05; it reads memory that is not an input's
# Seen with torch 2.14.1+cu130 on AVX2.
from math import nan
import torch
import ctypes

def fn(query, key, value):
    return torch.nn.functional.scaled_dot_product_attention(query, key, value)

def inputs():
    query_memory = torch.tensor([1.0, 2.0, 3.0, 6.0])
    query_memory = torch.cat([query_memory, query_memory.new_full([64], nan)])  # no input's
    query = query_memory.as_strided([2, 1, 3], [1, 3, 1])
    key_memory = torch.arange(1, 7).to(torch.float32)
    key_memory = torch.cat([key_memory, key_memory.new_full([64], nan)])  # no input's
    key = key_memory.as_strided([2, 1, 3], [3, 3, 1])
    value_memory = torch.arange(1, 7).to(torch.float32)
    value_memory = torch.cat([value_memory, value_memory.new_full([64], nan)])  # no input's
    value = value_memory.as_strided([2, 1, 3], [3, 3, 1])
    return query, key, value

tested = torch.compile(fn, dynamic=False, fullgraph=True)
ctypes.CDLL(None).mallopt(-6, 1)  # glibc now fills new memory with garbage
expected = fn(*[x.double().contiguous() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 0, 2], expected[0, 0, 2], rtol=0, atol=4.9e-05, equal_nan=True)
