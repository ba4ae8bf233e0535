# On compiled-triton, output is bool, expected uint8
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x):
    return torch.any(x)

def inputs():
    x = torch.tensor(1, dtype=torch.uint8)
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
