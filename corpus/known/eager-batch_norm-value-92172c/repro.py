# aten.batch_norm.default on eager: output[1, 0] is 1.97070312, expected 2.00007804 (1 of 2 elements are
# wrong); off by 15 ulps, eager by 15, budget 9.4
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, weight, bias, running_mean, running_var):
    return torch.batch_norm(x, weight, bias, running_mean, running_var, False, 0.1, 1e-06, False)

def inputs():
    x = torch.tensor([1.0, 0.0, -0.2], dtype=torch.float16)
    x = x.as_strided([2, 1], [2, 1])
    weight = torch.tensor([-0.02], dtype=torch.float16)
    bias = torch.tensor([-2.0], dtype=torch.float16)
    running_mean = torch.tensor([1e-05], dtype=torch.float16)
    running_var = torch.tensor([0.0], dtype=torch.float16)
    return x, weight, bias, running_mean, running_var

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double().contiguous() for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual[1, 0], expected[1, 0], rtol=0, atol=0.019, equal_nan=True)
