# On compiled, output is 0, expected nan
# Seen with torch 2.14.1+cu130 on AVX512.
from math import nan
import torch
import torch._inductor.config

def fn(x0, weight0):
    t0 = torch.conv2d(x0, weight0)
    t1 = t0.relu_()
    return t0

def inputs():
    x0 = torch.tensor([[[[nan]]]])
    weight0 = torch.tensor([[[[1.0]]]])
    weight0 = torch.nn.Parameter(weight0, False)
    return x0, weight0

torch.set_num_threads(1)
torch._inductor.config.freezing = True
calls = fn

class Model(torch.nn.Module):
    def __init__(self, weight0):
        super().__init__()
        self.weight0 = weight0

    def forward(self, x0):
        return calls(x0, self.weight0)

def tested(x0, weight0):
    compiled = torch.compile(Model(weight0).eval(), dynamic=False, fullgraph=True)
    with torch.no_grad():
        return compiled(x0)

expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
