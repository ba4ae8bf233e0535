# On compiled-triton, RuntimeError: PassManager::run failed
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x):
    return torch.ne(x, 1)

def inputs():
    x = torch.tensor(1.0, dtype=torch.float8_e5m2)
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
