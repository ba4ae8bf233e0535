# On compiled, AssertionError: <class 'torch._inductor.ir.Pointwise'>
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x9, x11, other12):
    t0 = torch.t(x9)
    t1 = t0.to(torch.bfloat16)
    t2 = torch.matmul(x11, t1)
    return torch.mul(t2, other12)

def inputs():
    x9 = torch.tensor([[1, 2]], dtype=torch.int8)
    x11 = torch.tensor([[0.0, 0.0], [1.14, 0.271]], dtype=torch.bfloat16)
    other12 = torch.tensor([-2.02], dtype=torch.bfloat16)
    other12 = torch.nn.Parameter(other12, False)
    return x9, x11, other12

torch.set_num_threads(1)
torch._inductor.config.freezing = True
calls = fn

class Model(torch.nn.Module):
    def __init__(self, other12):
        super().__init__()
        self.other12 = other12

    def forward(self, x9, x11):
        return calls(x9, x11, self.other12)

def tested(x9, x11, other12):
    compiled = torch.compile(Model(other12).eval(), dynamic=False, fullgraph=True)
    with torch.no_grad():
        return compiled(x9, x11)

tested(*inputs())
