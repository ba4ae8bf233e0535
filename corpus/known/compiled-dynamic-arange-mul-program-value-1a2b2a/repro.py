# On compiled-dynamic, output[2] is -2147483648, expected 2147483648 (2 of 4 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn():
    t0 = torch.arange(0, 4, device='cpu')
    return torch.mul(t0, 1073741824)

def inputs():
    return ()

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=True, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected)
