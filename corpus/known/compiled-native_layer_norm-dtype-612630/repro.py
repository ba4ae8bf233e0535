# On compiled, output 1 is bfloat16, expected float32
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, weight):
    return torch.native_layer_norm(x, [1], weight, None, 1e-05)

def inputs():
    x = torch.tensor([1.0], dtype=torch.bfloat16)
    weight = torch.tensor([1.0])
    return x, weight

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())[1]
actual = tested(*inputs())[1]
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
