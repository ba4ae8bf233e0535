# On compiled, output[2] is -inf, expected -5e+35 (1 of 3 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, other0):
    t0 = torch.mul(x0, other0)
    return torch.log_softmax(t0, -1)

def inputs():
    x0 = torch.tensor([-3e+38, 1.0, 2e+38])
    other0 = torch.tensor(-0.001)
    return x0, other0

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual[2], expected[2], equal_nan=True)
