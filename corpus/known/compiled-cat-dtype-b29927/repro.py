# On compiled, output is float32, expected float64
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(tensors0_0, tensors1_0, tensors2_0, tensors3_0):
    return torch.cat([tensors0_0, tensors1_0, tensors2_0, tensors3_0])

def inputs():
    tensors0_0 = torch.tensor([1.0])
    tensors1_0 = torch.tensor([1.0])
    tensors2_0 = torch.tensor([1.0])
    tensors3_0 = torch.zeros([0], dtype=torch.float64)
    return tensors0_0, tensors1_0, tensors2_0, tensors3_0

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
