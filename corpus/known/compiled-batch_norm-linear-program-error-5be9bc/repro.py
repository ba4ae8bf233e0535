# On compiled, RuntimeError: Node reshape_default referenced nonexistent value unsqueeze_1! Run Graph.lint()
# to diagnose such issues
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0, weight0, running_mean1, running_var1):
    t0 = torch.nn.functional.linear(x0, weight0)
    return torch.nn.functional.batch_norm(t0, running_mean1, running_var1, momentum=0.1, eps=1e-05, training=False)

def inputs():
    x0 = torch.tensor([[[[1.0], [2.0]]]])
    weight0 = torch.tensor([[1.0]])
    running_mean1 = torch.tensor([1.0])
    running_var1 = torch.tensor([1.0])
    weight0 = torch.nn.Parameter(weight0, False)
    running_mean1 = torch.nn.Parameter(running_mean1, False)
    return x0, weight0, running_mean1, running_var1

torch.set_num_threads(1)
torch._inductor.config.freezing = True
torch._inductor.config.enable_linear_binary_folding = True
calls = fn

class Model(torch.nn.Module):
    def __init__(self, weight0, running_mean1):
        super().__init__()
        self.weight0 = weight0
        self.running_mean1 = running_mean1

    def forward(self, x0, running_var1):
        return calls(x0, self.weight0, self.running_mean1, running_var1)

def tested(x0, weight0, running_mean1, running_var1):
    compiled = torch.compile(Model(weight0, running_mean1).eval(), dynamic=False, fullgraph=True)
    with torch.no_grad():
        return compiled(x0, running_var1)

tested(*inputs())
