# On compiled-dynamic, output is 0.176777, expected 0.353553; off by 0.177 (50%), rounding explains 9.2e-07
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, n0):
    t0 = torch.mul(x1, n0)
    return torch.pow(t0, n0 + 1.0)

def inputs():
    x1 = torch.tensor(1.0)
    return x1, 1.5

def later():
    x1 = torch.tensor(1.0)
    return x1, 0.5

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=True, fullgraph=True)
tested(*inputs())
expected = fn(*[(x.double()) if torch.is_tensor(x) else x for x in later()]).to(torch.float32)
actual = tested(*later())
torch.testing.assert_close(actual, expected, rtol=0, atol=9.3e-07, equal_nan=True)
