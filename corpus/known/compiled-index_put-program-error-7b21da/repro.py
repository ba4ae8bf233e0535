# On compiled, LoweringException: AssertionError: requires at least 1 non-None index
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x4, indices0_4, values4):
    return x4.index_put_([indices0_4], values4)

def inputs():
    x4 = torch.tensor([1.0])
    indices0_4 = torch.tensor(0, dtype=torch.int64)
    values4 = torch.tensor(1.0)
    return x4, indices0_4, values4

torch.set_num_threads(1)
torch._inductor.config.freezing = True
calls = fn

class Model(torch.nn.Module):
    def __init__(self, indices0_4):
        super().__init__()
        self.register_buffer('indices0_4', indices0_4)

    def forward(self, x4, values4):
        return calls(x4, self.indices0_4, values4)

def tested(x4, indices0_4, values4):
    compiled = torch.compile(Model(indices0_4).eval(), dynamic=False, fullgraph=True)
    with torch.no_grad():
        return compiled(x4, values4)

tested(*inputs())
