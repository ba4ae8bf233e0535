# On compiled, output[1, 0] is 0, expected nan (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch
import torch._inductor.config

def fn(x0, weight0, bias0):
    t0 = torch.nn.functional.linear(x0, weight0, bias0)
    t1 = t0.relu_()
    return t0

def inputs():
    x0 = torch.tensor([[1.0], [inf]])
    weight0 = torch.tensor([[1.0]])
    bias0 = torch.tensor([-inf])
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
    with torch.no_grad(), torch.autocast('cpu', torch.bfloat16):
        return compiled(x0, bias0)

fn = torch.autocast('cpu', torch.bfloat16)(fn)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual[1, 0], expected[1, 0], equal_nan=True)
