# On compiled, output[0, 0, 0] is 1.99999, expected 1 (1 of 2 elements are wrong); off by 1 (100%), eager by
# 0, rounding explains 3.2e-06
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0, weight0, bias0, weight1, bias1, running_mean1, running_var1):
    t0 = torch.conv1d(x0, weight0, bias0, stride=[2], padding=[1])
    t1 = torch.nn.functional.batch_norm(t0, running_mean1, running_var1, weight1, bias1, False, 0.1, 1e-05)
    return t1

def inputs():
    x0 = torch.tensor([[[1.0, 2.0]]])
    weight0 = torch.tensor([[[1.0]]])
    bias0 = torch.tensor([1.0])
    weight1 = torch.tensor(1.0)
    bias1 = torch.tensor([1.0])
    running_mean1 = torch.tensor([1.0])
    running_var1 = torch.tensor([1.0])
    return x0, weight0, bias0, weight1, bias1, running_mean1, running_var1

torch.set_num_threads(1)
torch._inductor.config.efficient_conv_bn_eval_fx_passes = True
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 0, 0], expected[0, 0, 0], equal_nan=True)
