# On compiled-triton, RuntimeError: PassManager::run failed
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn():
    return torch.ops.aten.empty.memory_format([1, 2, 1, 1, 2], dtype=torch.float8_e4m3fn, device='cpu', memory_format=torch.channels_last_3d)

def inputs():
    return ()

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
