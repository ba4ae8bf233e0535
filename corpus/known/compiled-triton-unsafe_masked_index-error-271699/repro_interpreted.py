# On compiled-triton, AssertionError: Expected stride is not None and len(index) == len(stride)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x, mask, indices0):
    return torch.ops.aten._unsafe_masked_index.default(x, mask, [indices0], 1)

def inputs():
    x = torch.tensor([1.0])
    mask = torch.tensor(True, dtype=torch.bool)
    indices0 = torch.tensor([0], dtype=torch.int64)
    return x, mask, indices0

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
