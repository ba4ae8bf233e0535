# On compiled, output 1 is float16, expected float32
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, weight):
    return torch.native_group_norm(x, weight, None, 1, 1, 1, 1, 1e-05)

def inputs():
    x = torch.tensor([[1.0]], dtype=torch.float16)
    weight = torch.tensor([1.0])
    return x, weight

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())[1]
actual = tested(*inputs())[1]
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
