# On compiled, output 1 is 0, expected nan
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.var_mean(x)

def inputs():
    x = torch.zeros([0])
    return (x,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()])[1].to(torch.float32)
actual = tested(*inputs())[1]
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e-38, equal_nan=True)
