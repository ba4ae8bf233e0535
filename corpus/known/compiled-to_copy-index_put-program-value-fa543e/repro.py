# aten._to_copy.default, aten.index_put_.default on compiled: output is 4, expected 3; off by 4.2e+06 ulps,
# eager by 0, budget 24
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, indices0_3):
    t0 = torch.ops.aten._to_copy.default(x1)
    return x1.index_put_([indices0_3], t0, True)

def inputs():
    x1 = torch.tensor([1.0])
    indices0_3 = torch.tensor([0, 0], dtype=torch.int64)
    return x1, indices0_3

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=5.8e-06, equal_nan=True)
