# On eager, output is 115.062, expected 116.188; off by 1.1 (9.7e-03 of it), rounding explains 0.57
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, index, source):
    return torch.put(x, index, source, True)

def inputs():
    x = torch.tensor(1.0, dtype=torch.float16)
    index = torch.full([128], 0, dtype=torch.int64)
    source = torch.full([128], 0.9, dtype=torch.float16)
    return x, index, source

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0.57, equal_nan=True)
