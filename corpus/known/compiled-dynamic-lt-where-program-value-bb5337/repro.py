# On compiled-dynamic, output is 6.5, expected -0.5
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x0, other2, n0):
    t0 = torch.lt(x0, n0)
    return torch.where(t0, n0 + 0.5, other2)

def inputs():
    x0 = torch.tensor(1.0)
    other2 = torch.tensor(1.0)
    return x0, other2, 6.0

def later():
    x0 = torch.tensor(-2.0)
    other2 = torch.tensor(1.0)
    return x0, other2, -1.0

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=True, fullgraph=True)
tested(*inputs())
expected = fn(*[(x.double()) if torch.is_tensor(x) else x for x in later()]).to(torch.float32)
actual = tested(*later())
torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
