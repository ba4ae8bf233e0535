# On compiled-triton, RuntimeError: Complex dtype is not supported for isneginf, got dtype torch.complex128
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x):
    return torch.nan_to_num(x)

def inputs():
    x = torch.tensor(complex(1.0, 0.0), dtype=torch.complex128)
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
