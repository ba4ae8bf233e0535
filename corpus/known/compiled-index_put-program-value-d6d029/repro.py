# On compiled, output[0, 0] is -1, expected -3 (2 of 4 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x1, indices0_2):
    t0 = torch.neg(x1)
    return torch.index_put(t0, [indices0_2], t0)

def inputs():
    x1 = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    indices0_2 = torch.tensor([1, 0], dtype=torch.int64)
    return x1, indices0_2

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 0], expected[0, 0], rtol=0, atol=0, equal_nan=True)
