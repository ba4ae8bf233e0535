# On compiled, RuntimeError: Unexpected floating ScalarType in at::autocast::prioritize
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
    x0 = torch.tensor([[1.0]], dtype=torch.float16)
    weight0 = torch.tensor([[0.265]], dtype=torch.float16)
    bias0 = torch.tensor(1.83, dtype=torch.float16)
    x1 = torch.tensor([[-0.24707031]])
    weight1 = torch.tensor([[3.9511719]])
    bias1 = torch.tensor(0.30639648)
    x2 = torch.tensor([[-2.2402344]])
    weight2 = torch.tensor([[0.1875]])
    bias2 = torch.tensor(-2.6328125)
    x3 = torch.tensor([[-0.35888672]])
    weight3 = torch.tensor([[-0.45703125]])
    bias3 = torch.tensor(1.6347656)
    x4 = torch.tensor([[-0.4416504]])
    weight4 = torch.tensor([[1.2871094]])
    bias4 = torch.tensor(5.6210938)
    return x0, weight0, bias0, x1, weight1, bias1, x2, weight2, bias2, x3, weight3, bias3, x4, weight4, bias4

torch.set_num_threads(1)
torch._inductor.config.pre_grad_fusion_options = {'batch_linear': {}}
compiled = torch.compile(fn, dynamic=False, fullgraph=True)

def tested(x0, weight0, bias0, x1, weight1, bias1, x2, weight2, bias2, x3, weight3, bias3, x4, weight4, bias4):
    with torch.autocast('cpu', torch.bfloat16):
        return compiled(x0, weight0, bias0, x1, weight1, bias1, x2, weight2, bias2, x3, weight3, bias3, x4, weight4, bias4)

fn = torch.autocast('cpu', torch.bfloat16)(fn)
tested(*inputs())
