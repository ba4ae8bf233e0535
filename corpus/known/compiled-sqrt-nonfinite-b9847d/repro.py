# On compiled, output[1] is nan, expected 1.41421 (2 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

held = torch.Tensor.acos

def fn(x4):
    t0 = held(x4)
    return t0

def inputs():
    x4 = torch.tensor([1.0, 2.0])
    return (x4,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
held = torch.Tensor.sqrt
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.8e-06, equal_nan=True)
