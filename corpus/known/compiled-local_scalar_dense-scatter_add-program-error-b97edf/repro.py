# On compiled, RuntimeError: scatter(): Expected dtype int32/int64 for index
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0, view0, index3, src3):
    t0 = view0.item()
    t1 = x0.scatter_add_(0, index3, src3)
    return t0

def inputs():
    x0_memory = torch.tensor([1.0])
    x0 = x0_memory.as_strided([1, 1], [1, 1])
    view0 = x0_memory.as_strided([1], [2])
    index3 = torch.tensor([[0]], dtype=torch.int64)
    src3 = torch.tensor([[1.0]])
    return x0, view0, index3, src3

torch.set_num_threads(1)
torch._inductor.config.freezing = True
calls = fn

class Model(torch.nn.Module):
    def __init__(self, index3, src3):
        super().__init__()
        self.register_buffer('index3', index3)
        self.register_buffer('src3', src3)

    def forward(self, x0, view0):
        return calls(x0, view0, self.index3, self.src3)

def tested(x0, view0, index3, src3):
    compiled = torch.compile(Model(index3, src3).eval(), dynamic=False, fullgraph=True)
    with torch.no_grad():
        return compiled(x0, view0)

tested(*inputs())
