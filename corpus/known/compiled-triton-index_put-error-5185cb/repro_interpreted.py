# On compiled-triton, ValueError: atomic_add does not support int16
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x7, indices0_7, values7):
    return x7.index_put_([indices0_7], values7, True)

def inputs():
    x7 = torch.tensor([1], dtype=torch.int16)
    indices0_7 = torch.tensor(0, dtype=torch.int64)
    values7 = torch.tensor(1, dtype=torch.int16)
    return x7, indices0_7, values7

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
