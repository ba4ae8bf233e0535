# On compiled, RuntimeError: reorder_linear_weight: weight's dtype should be float
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0, weight0):
    return torch.nn.functional.linear(x0, weight0)

def inputs():
    x0 = torch.tensor([1, 2], dtype=torch.int32)
    weight0 = torch.tensor([[1, 2], [3, 4]], dtype=torch.int32)
    return x0, weight0

torch.set_num_threads(1)
torch._inductor.config.freezing = True
calls = fn

class Model(torch.nn.Module):
    def __init__(self, weight0):
        super().__init__()
        self.register_buffer('weight0', weight0)

    def forward(self, x0):
        return calls(x0, self.weight0)

def tested(x0, weight0):
    compiled = torch.compile(Model(weight0).eval(), dynamic=False, fullgraph=True)
    with torch.no_grad():
        return compiled(x0)

tested(*inputs())
