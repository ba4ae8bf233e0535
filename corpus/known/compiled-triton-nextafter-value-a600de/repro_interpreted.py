# On compiled-triton, output is 1, expected 0.996094
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x, other):
    return torch.nextafter(x, other)

def inputs():
    x = torch.tensor(1.0, dtype=torch.bfloat16)
    other = torch.tensor(-0.0, dtype=torch.bfloat16)
    return x, other

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
