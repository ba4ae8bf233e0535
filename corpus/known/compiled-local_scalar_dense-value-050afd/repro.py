# On compiled, output is 1.2000000476837158, expected 1.2
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return x.item()

def inputs():
    x = torch.tensor([1.2], dtype=torch.float64)
    return (x,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(torch.as_tensor(actual).item(), expected, rtol=0, atol=0, equal_nan=True)
