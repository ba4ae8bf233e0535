# On compiled, output is 0, expected nan
# Seen with torch 2.14.1+cu130 on AVX512.
from math import nan
import torch

def fn(x):
    return torch.var(x, None, False)

def inputs():
    x = torch.tensor(nan)
    return (x,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
