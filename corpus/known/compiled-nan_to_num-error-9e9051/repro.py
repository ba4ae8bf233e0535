# On compiled, RuntimeError: Complex dtype is not supported for isneginf, got dtype torch.complex64
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1):
    return torch.nan_to_num(x1)

def inputs():
    x1 = torch.tensor(complex(1.0, 0.0), dtype=torch.complex64)
    return (x1,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
