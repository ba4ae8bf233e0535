# On compiled, AssertionError: expected at least 2 conv_node args, got 0
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0, weight0, bias0, weight1, bias1, running_mean1, running_var1):
    t0 = torch.conv1d(input=x0, weight=weight0, bias=bias0)
    t1 = torch.nn.functional.batch_norm(t0, running_mean1, running_var1, weight1, bias1, False, 0.1, 1e-05)
    return t1

def inputs():
    x0 = torch.tensor([[1.0]])
    weight0 = torch.tensor([[[1.0]]])
    bias0 = torch.tensor([1.0])
    weight1 = torch.tensor(1.0)
    bias1 = torch.tensor(1.0)
    running_mean1 = torch.tensor([1.0])
    running_var1 = torch.tensor([1.0])
    return x0, weight0, bias0, weight1, bias1, running_mean1, running_var1

torch.set_num_threads(1)
torch._inductor.config.efficient_conv_bn_eval_fx_passes = True
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
