# On compiled, RuntimeError: itensor_view_from_dense expects float/bfloat16/half/int8/fp8 tensor inputLong
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0, weight0):
    return torch.conv2d(x0, weight0)

def inputs():
    x0 = torch.tensor([[[[1]]]], dtype=torch.int64)
    weight0 = torch.tensor([[[[1]]]], dtype=torch.int64)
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
