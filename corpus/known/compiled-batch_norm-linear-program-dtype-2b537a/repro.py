# On compiled, output is float32, expected bfloat16
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0, weight0, bias0, weight1, bias1, running_mean1, running_var1):
    t0 = torch.ops.aten.linear.default(x0, weight0, bias0)
    with torch.autocast('cpu', enabled=False):
        t1 = torch.ops.aten.batch_norm.default(t0, weight1, bias1, running_mean1, running_var1, False, 0.1, 1e-05, False)
    return t1

def inputs():
    x0 = torch.tensor([[1.0]])
    weight0 = torch.tensor([[1.0]])
    bias0 = torch.tensor(1.0)
    weight1 = torch.tensor(1.0)
    bias1 = torch.tensor(1.0)
    running_mean1 = torch.tensor([1.0])
    running_var1 = torch.tensor([1.0])
    return x0, weight0, bias0, weight1, bias1, running_mean1, running_var1

torch.set_num_threads(1)
torch._inductor.config.efficient_conv_bn_eval_fx_passes = True
compiled = torch.compile(fn, dynamic=False, fullgraph=True)

def tested(x0, weight0, bias0, weight1, bias1, running_mean1, running_var1):
    with torch.autocast('cpu', torch.bfloat16):
        return compiled(x0, weight0, bias0, weight1, bias1, running_mean1, running_var1)

fn = torch.autocast('cpu', torch.bfloat16)(fn)
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
