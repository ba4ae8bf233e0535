# aten.floor.default on kernels.py:KERNELS: output[0] is 2, expected 1 (512 of 512 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch
import sys
sys.path.insert(0, '/home/someone/project')
import kernels

def fn(x):
    return torch.floor(x)

def inputs():
    x = torch.load(__file__.removesuffix('repro.py') + 'x-0.pt', 'cpu')
    return (x,)

def tested(x):
    return kernels.KERNELS['aten.floor.default'](x)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
