# On compiled, output is 1, expected -1
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

held = torch.Tensor.ceil

def fn(x2):
    t0 = held(x2)
    return t0

def inputs():
    x2 = torch.tensor([1.0])
    return (x2,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
held = torch.Tensor.neg
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
