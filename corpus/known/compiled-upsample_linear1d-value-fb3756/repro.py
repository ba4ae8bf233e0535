# aten.upsample_linear1d.vec on compiled: output[0, 0, 1] is 1.86363637, expected 2 (1 of 2 elements are
# wrong); off by 571,950 ulps, eager by 0, budget 22
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.ops.aten.upsample_linear1d.vec(x, None, False, [1.1])

def inputs():
    x = torch.tensor([[[1.0, 2.0]]])
    return (x,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 0, 1], expected[0, 0, 1], rtol=0, atol=5.3e-06, equal_nan=True)
