# On compiled, LoweringException: AssertionError: <class 'torch._inductor.ir.Pointwise'>
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x1, x3, other4, x5, other8, x9, other12):
    t0 = torch.t(x1)
    t1 = t0.to(torch.bfloat16)
    t2 = torch.matmul(x3, t1)
    t3 = torch.mul(t2, other4)
    t4 = torch.t(x5)
    t5 = t4.to(torch.bfloat16)
    t6 = torch.matmul(x3, t5)
    t7 = torch.mul(t6, other8)
    t8 = torch.t(x9)
    t9 = t8.to(torch.bfloat16)
    t10 = torch.matmul(x3, t9)
    t11 = torch.mul(t10, other12)
    return (t3, t7, t11)

def inputs():
    x1 = torch.tensor([[1, 2], [3, 4]], dtype=torch.int8)
    x3 = torch.tensor([[0.0, 0.0]], dtype=torch.bfloat16)
    other4 = torch.tensor([3.94, -1.33], dtype=torch.bfloat16)
    x5 = torch.tensor([[-1, 0], [0, 11]], dtype=torch.int8)
    other8 = torch.tensor([-1.05, 0.148], dtype=torch.bfloat16)
    x9 = torch.tensor([[-9, -3], [-9, -7]], dtype=torch.int8)
    other12 = torch.tensor([0.126, -0.0776], dtype=torch.bfloat16)
    other4 = torch.nn.Parameter(other4, False)
    other8 = torch.nn.Parameter(other8, False)
    other12 = torch.nn.Parameter(other12, False)
    return x1, x3, other4, x5, other8, x9, other12

torch.set_num_threads(1)
torch._inductor.config.freezing = True
torch._inductor.config.cpp.enable_concat_linear = True
calls = fn

class Model(torch.nn.Module):
    def __init__(self, other4, other8, other12):
        super().__init__()
        self.other4 = other4
        self.other8 = other8
        self.other12 = other12

    def forward(self, x1, x3, x5, x9):
        return calls(x1, x3, self.other4, x5, self.other8, x9, self.other12)

def tested(x1, x3, other4, x5, other8, x9, other12):
    compiled = torch.compile(Model(other4, other8, other12).eval(), dynamic=False, fullgraph=True)
    with torch.no_grad():
        return compiled(x1, x3, x5, x9)

tested(*inputs())
