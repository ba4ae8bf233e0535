# On compiled-triton, CompilationError: at 7:12:
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn():
    return torch.arange(-1099511627776, -1099511627774, device='cpu')

def inputs():
    return ()

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
