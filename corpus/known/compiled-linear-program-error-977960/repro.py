# On compiled, RuntimeError: stack expects each tensor to be equal size, but got torch.Size([1]) at entry 0
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0, weight0, bias0, x1, weight1, bias1, x2, weight2, bias2, x3, weight3, bias3, x4, weight4, bias4):
    t0 = torch.nn.functional.linear(x0, weight0, bias0)
    t1 = torch.nn.functional.linear(x1, weight1, bias1)
    t2 = torch.nn.functional.linear(x2, weight2, bias2)
    t3 = torch.nn.functional.linear(x3, weight3, bias3)
    t4 = torch.nn.functional.linear(x4, weight4, bias4)
    return (t0, t1, t2, t3, t4)

def inputs():
    x0 = torch.tensor([[1.0]])
    weight0 = torch.tensor([[0.30041414]])
    bias0 = torch.tensor([0.10068539])
    x1 = torch.tensor([[-0.37433347]])
    weight1 = torch.tensor([[-1.0388267]])
    bias1 = torch.tensor(-0.8309113)
    x2 = torch.tensor([[-0.078863055]])
    weight2 = torch.tensor([[0.14424981]])
    bias2 = torch.tensor(0.75292337)
    x3 = torch.tensor([[0.81384045]])
    weight3 = torch.tensor([[-0.059443604]])
    bias3 = torch.tensor(-0.96189743)
    x4 = torch.tensor([[-0.5824701]])
    weight4 = torch.tensor([[-0.06491684]])
    bias4 = torch.tensor(0.2392897)
    return x0, weight0, bias0, x1, weight1, bias1, x2, weight2, bias2, x3, weight3, bias3, x4, weight4, bias4

torch.set_num_threads(1)
torch._inductor.config.pre_grad_fusion_options = {'batch_linear': {}}
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
