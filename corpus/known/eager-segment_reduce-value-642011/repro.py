# On eager, output is 2048, expected 3000; off by 952 (32%), rounding explains 16
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(lengths, data):
    return torch.segment_reduce(data, 'sum', lengths=lengths)

def inputs():
    lengths = torch.tensor([3000], dtype=torch.int64)
    data = torch.ones([3000], dtype=torch.float16)
    return lengths, data

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=16, equal_nan=True)
