# On compiled-triton, RuntimeError: PassManager::run failed
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x, other):
    return x.type_as(other)

def inputs():
    x = torch.tensor(1.0, dtype=torch.float8_e4m3fn)
    other = torch.tensor([1.0], dtype=torch.float64)
    return x, other

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
