# On compiled, TorchRuntimeError: RuntimeError when making fake tensor call: ZeroDivisionError: float division
# by zero
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, weight1, bias1, running_mean1, running_var1):
    return torch.batch_norm(x1, weight1, bias1, running_mean1, running_var1, True, 0.1, 1e-05, False)

def inputs():
    x1 = torch.tensor([[1.0]])
    weight1 = torch.tensor(1.0)
    bias1 = torch.tensor(1.0)
    running_mean1 = torch.tensor([1.0])
    running_var1 = torch.tensor([1.0])
    return x1, weight1, bias1, running_mean1, running_var1

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
