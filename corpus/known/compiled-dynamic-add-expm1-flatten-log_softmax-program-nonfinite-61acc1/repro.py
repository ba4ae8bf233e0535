# On compiled-dynamic, output[0] is inf, expected -3.77011e+27 (4 of 4 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, x2):
    t0 = torch.flatten(x1, 0, 1)
    t1 = torch.add(x2, t0)
    t2 = torch.expm1(t1)
    return torch.log_softmax(t2, 0)

def inputs():
    x1 = torch.tensor([1.0, 3.0, 2.0, 4.0])
    x1 = x1.as_strided([2, 2], [1, 2])
    x2 = torch.tensor([1.0, 1.0, 60.496902, 1.0])
    return x1, x2

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=True, fullgraph=True)
expected = fn(*[x.double().contiguous() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.9e+23, equal_nan=True)
