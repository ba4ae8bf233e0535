# On compiled, output 1 is float16, expected float32
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(tensors0_0, tensors1_0):
    t0 = torch.cat([tensors0_0, tensors1_0], 1)
    t1 = torch.split_with_sizes(t0, [1, 1], 1)
    return (t1[0], t1[1])

def inputs():
    tensors0_0 = torch.tensor([[1.0]])
    tensors1_0 = torch.tensor([[1.0]], dtype=torch.float16)
    return tensors0_0, tensors1_0

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())[1]
actual = tested(*inputs())[1]
assert actual.dtype == expected.dtype, (actual.dtype, expected.dtype)
