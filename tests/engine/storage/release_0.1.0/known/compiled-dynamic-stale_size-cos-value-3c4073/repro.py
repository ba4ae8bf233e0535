# aten.cos.default on compiled-dynamic:stale_size: output[0, 0, 2] is -0.659995019, expected -0.989992497 (3
# of 3 elements are wrong); off by 5.5e+06 ulps, eager by 0.046, budget 34
# Seen with torch 2.14.1+cu130 on AVX2.
import torch
import sys
sys.path.insert(0, '/home/someone/project')
import compilers

def fn(x):
    return torch.cos(x)

def inputs():
    x = torch.tensor([[[1.0, 1.0]]])
    return (x,)

def later():
    x = torch.tensor([[[1.0, 2.0, 3.0]]])
    return (x,)

tested = torch.compile(fn, dynamic=True, fullgraph=True, backend=compilers.stale_size)
tested(*inputs())
expected = fn(*[x.double() for x in later()]).to(torch.float32)
actual = tested(*later())
torch.testing.assert_close(actual, expected, rtol=0, atol=2e-06, equal_nan=True)
