# On compiled, output[0, 0, 0] is 6.24263, expected 7.99997 (2 of 2 elements are wrong); off by 1.76 (22%),
# eager by 2.9e-07, rounding explains 3.1e-05
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0, weight0, bias0, weight1, bias1, running_mean1, running_var1):
    t0 = torch.conv_transpose1d(x0, weight0, bias0)
    return torch.nn.functional.batch_norm(t0, running_mean1, running_var1, weight=weight1, bias=bias1, momentum=0.1, eps=1e-05, training=False)

def inputs():
    x0 = torch.tensor([[[1.0], [2.0]]])
    weight0 = torch.tensor([[[1.0], [2.0]], [[3.0], [4.0]]])
    bias0 = torch.tensor([1.0, 2.0])
    weight1 = torch.tensor([1.0, 2.0])
    bias1 = torch.tensor([1.0, 2.0])
    running_mean1 = torch.tensor([1.0, 2.0])
    running_var1 = torch.tensor([1.0, 2.0])
    weight0 = torch.nn.Parameter(weight0, False)
    bias0 = torch.nn.Parameter(bias0, False)
    running_mean1 = torch.nn.Parameter(running_mean1, False)
    running_var1 = torch.nn.Parameter(running_var1, False)
    return x0, weight0, bias0, weight1, bias1, running_mean1, running_var1

torch.set_num_threads(1)
torch._inductor.config.freezing = True
calls = fn

class Model(torch.nn.Module):
    def __init__(self, weight0, bias0, running_mean1, running_var1):
        super().__init__()
        self.weight0 = weight0
        self.bias0 = bias0
        self.running_mean1 = running_mean1
        self.running_var1 = running_var1

    def forward(self, x0, weight1, bias1):
        return calls(x0, self.weight0, self.bias0, weight1, bias1, self.running_mean1, self.running_var1)

def tested(x0, weight0, bias0, weight1, bias1, running_mean1, running_var1):
    compiled = torch.compile(Model(weight0, bias0, running_mean1, running_var1).eval(), dynamic=False, fullgraph=True)
    with torch.no_grad():
        return compiled(x0, weight1, bias1)

expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
