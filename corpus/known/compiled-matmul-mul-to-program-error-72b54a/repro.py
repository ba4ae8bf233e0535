# On compiled, RuntimeError: Attempting to broadcast a dimension of length 4 at -1! Mismatching argument at
# index 1 had torch.Size([4]); but expected shape should be broadcastable to [2, 3]
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x2, x3, other4, x6, other8, x10, other12):
    t0 = x2.to(torch.bfloat16)
    t1 = torch.matmul(x3, t0)
    t2 = torch.mul(t1, other4)
    t3 = x6.to(torch.bfloat16)
    t4 = torch.matmul(x3, t3)
    t5 = torch.mul(t4, other8)
    t6 = x10.to(torch.bfloat16)
    t7 = torch.matmul(x3, t6)
    t8 = torch.mul(t7, other12)
    return (t2, t5, t8)

def inputs():
    x2 = torch.tensor([[1], [2]], dtype=torch.int8)
    x3 = torch.tensor([[0.0, 0.0], [0.0, 1.31]], dtype=torch.bfloat16)
    other4 = torch.tensor([0.902], dtype=torch.bfloat16)
    x6 = torch.tensor([[-2], [1]], dtype=torch.int8)
    other8 = torch.tensor([-0.161], dtype=torch.bfloat16)
    x10 = torch.tensor([[-3], [-1]], dtype=torch.int8)
    other12 = torch.tensor([4.34, -5.0], dtype=torch.bfloat16)
    return x2, x3, other4, x6, other8, x10, other12

torch.set_num_threads(1)
torch._inductor.config.freezing = True
torch._inductor.config.cpp.enable_concat_linear = True
compiled = torch.compile(fn, dynamic=False, fullgraph=True)

def tested(x2, x3, other4, x6, other8, x10, other12):
    with torch.no_grad():
        return compiled(x2, x3, other4, x6, other8, x10, other12)

tested(*inputs())
