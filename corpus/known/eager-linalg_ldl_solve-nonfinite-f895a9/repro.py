# On eager, the process was killed by SIGSEGV
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(LD, pivots, B):
    return torch.ops.aten.linalg_ldl_solve.default(LD, pivots, B)

def inputs():
    LD = torch.tensor([[[[[1.0]]]]])
    pivots = torch.tensor([[[[1]]]], dtype=torch.int32)
    B = torch.tensor([[[[[1.0]]], [[[2.0]]]]])
    return LD, pivots, B

torch.set_num_threads(1)
tested = fn
tested(*inputs())
