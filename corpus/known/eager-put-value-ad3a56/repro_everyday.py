# On eager, output is 124.5, expected 116; off by 8.5 (7%), rounding explains 4.5
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, index, source):
    return torch.put(x, index, source, True)

def inputs():
    x = torch.tensor(1.0, dtype=torch.bfloat16)
    index = torch.full([128], 0, dtype=torch.int64)
    source = torch.full([128], 0.9, dtype=torch.bfloat16)
    return x, index, source

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
