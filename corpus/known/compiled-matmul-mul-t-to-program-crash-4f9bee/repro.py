# On compiled, the process was killed by SIGSEGV
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, x3, other4):
    t0 = torch.ops.aten.t.default(x1)
    t1 = torch.ops.aten.to.dtype(t0, torch.bfloat16)
    t2 = torch.ops.aten.matmul.default(x3, t1)
    return torch.ops.aten.mul.Tensor(t2, other4)

def inputs():
    x1 = torch.tensor([[1]], dtype=torch.int8)
    x3 = torch.tensor([[1.0], [2.0]], dtype=torch.bfloat16)
    other4 = torch.tensor([1.0], dtype=torch.bfloat16)
    return x1, x3, other4

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
