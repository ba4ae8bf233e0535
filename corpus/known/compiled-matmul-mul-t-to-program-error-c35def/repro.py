# On compiled, RuntimeError: _weight_int8pack_mm_cpu : expect B to be contiguous.
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, x3, other4):
    t0 = torch.t(x1)
    t1 = t0.to(torch.bfloat16)
    t2 = torch.matmul(x3, t1)
    return torch.mul(t2, other4)

def inputs():
    x1 = torch.tensor([1, 3, 2, 4], dtype=torch.int8)
    x1 = x1.as_strided([2, 2], [1, 2])
    x3 = torch.tensor([[0.0, 0.0]], dtype=torch.bfloat16)
    other4 = torch.tensor(-2.83, dtype=torch.bfloat16)
    return x1, x3, other4

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
