# On compiled, output[0, 0, 0, 0] is 0, expected nan (9 of 9 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
from math import nan
import torch
import torch._inductor.config

def fn(x0, weight0, bias0):
    t0 = torch.conv2d(x0, weight0, bias0, [1, 1], [1, 1])
    t1 = torch.add(x0, t0)
    return torch.relu(t1)

def inputs():
    x0 = torch.tensor([[[[1.0]]]])
    weight0 = torch.tensor([[[[1.0]]]])
    bias0 = torch.tensor([nan])
    weight0 = torch.nn.Parameter(weight0, False)
    return x0, weight0, bias0

torch.set_num_threads(1)
torch._inductor.config.freezing = True
calls = fn

class Model(torch.nn.Module):
    def __init__(self, weight0):
        super().__init__()
        self.weight0 = weight0

    def forward(self, x0, bias0):
        return calls(x0, self.weight0, bias0)

def tested(x0, weight0, bias0):
    compiled = torch.compile(Model(weight0).eval(), dynamic=False, fullgraph=True)
    with torch.no_grad():
        return compiled(x0, bias0)

expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
