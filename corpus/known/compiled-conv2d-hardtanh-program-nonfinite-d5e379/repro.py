# On compiled, output[0, 0, 1, 1] is -1, expected nan (1 of 9 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch
import torch._inductor.config

def fn(x0, weight0, bias0):
    t0 = torch.conv2d(x0, weight0, bias0, [1, 1], [1, 1])
    return torch.nn.functional.hardtanh(t0)

def inputs():
    x0 = torch.tensor([[[[-inf]]]])
    weight0 = torch.tensor([[[[-0.0]]]])
    bias0 = torch.tensor([1.0])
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
torch.testing.assert_close(actual[0, 0, 1, 1], expected[0, 0, 1, 1], equal_nan=True)
