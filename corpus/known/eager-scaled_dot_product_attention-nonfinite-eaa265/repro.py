# On eager, on dense copies, output is 0, expected nan
# Seen with torch 2.14.1+cu130 on AVX2.
from math import nan
import torch

def fn(query, key, value):
    return torch.ops.aten.scaled_dot_product_attention.default(query, key, value)

def inputs():
    query = torch.tensor([[[nan]]])
    key = torch.tensor([[[1.0]]])
    value = torch.tensor([1.0])
    value = value.as_strided([1, 1, 1], [1, 1, 0])
    return query, key, value

torch.set_num_threads(1)
def on_dense_copies(op, *args, **kwargs):
    dense = torch.contiguous_format
    return op(*(a.clone(memory_format=dense) if isinstance(a, torch.Tensor) else a for a in args), **kwargs)

def tested(query, key, value):
    return on_dense_copies(torch.ops.aten.scaled_dot_product_attention.default, query, key, value, None, 0.0, False)
expected = fn(*[x.double().contiguous() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
