# On compiled, RuntimeError: Sizes of tensors must match except in dimension 2. Expected 1 in dimension 3 but
# got 3 for tensor number 1 in the list
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x1, weight1, running_mean2, running_var2, tensors1_4):
    t0 = torch.nn.functional.conv2d(x1, weight1, bias=None, stride=[1, 1], padding=[1, 1])
    t1 = torch.nn.functional.batch_norm(t0, running_mean2, running_var2, None, None, False, 0.1, 1e-05)
    t2 = torch.ops.aten.cat.default([t1, tensors1_4], 2)
    return t2

def inputs():
    x1 = torch.tensor([[[[1.0]]]])
    weight1 = torch.tensor([[[[1.0]]]])
    running_mean2 = torch.tensor([1.0])
    running_var2 = torch.tensor([1.0])
    tensors1_4 = torch.tensor([[[[1.0, 2.0, 3.0]]]])
    return x1, weight1, running_mean2, running_var2, tensors1_4

torch.set_num_threads(1)
torch._inductor.config.efficient_conv_bn_eval_fx_passes = True
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
