# On compiled, the process was killed by SIGSEGV
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, x2, other3):
    t0 = torch.ops.aten.to.dtype(x1, torch.bfloat16)
    t1 = torch.ops.aten.linear.default(x2, t0)
    return torch.ops.aten.mul.Tensor(t1, other3)

def inputs():
    x1 = torch.tensor([[1, 2], [3, 4]], dtype=torch.int8)
    x2 = torch.arange(1, 9).to(torch.bfloat16).reshape([2, 2, 2])
    other3 = torch.tensor([1.0, 2.0], dtype=torch.bfloat16)
    return x1, x2, other3

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
