# On eager, output is 256, expected 512; off by 256 (50%), rounding explains 20
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(lengths, data):
    return torch.segment_reduce(data, 'sum', lengths=lengths)

def inputs():
    lengths = torch.tensor([512], dtype=torch.int64)
    data = torch.ones([512], dtype=torch.bfloat16)
    return lengths, data

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
