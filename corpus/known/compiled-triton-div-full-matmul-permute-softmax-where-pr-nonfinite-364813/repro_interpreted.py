# On compiled-triton, output 2 is 0, expected nan
# Seen with torch 2.14.1+cu130 on AVX512.
from math import inf
import torch
import difftest.backends.triton.h100

def fn(x0, x1, x2, condition8):
    t0 = torch.permute(x0, [0, 2, 1, 3])
    t1 = torch.permute(x1, [0, 2, 1, 3])
    t2 = torch.permute(x2, [0, 2, 1, 3])
    t3 = torch.permute(t1, [0, 1, 3, 2])
    t4 = torch.matmul(t0, t3)
    t5 = torch.full([], 2.8284271247461903, dtype=torch.float64, device='cpu')
    t6 = torch.div(t4, t5)
    t7 = torch.full([], -3.4028234663852886e+38, dtype=torch.float32, device='cpu')
    t8 = torch.where(condition8, t6, t7)
    t9 = torch.softmax(t8, -1)
    t10 = torch.matmul(t9, t2)
    return (t1, t2, t10)

def inputs():
    x0 = torch.tensor([[[[1.0, 2.0]]]])
    x1 = torch.tensor([[[[-2.0, -inf]]]])
    x2 = torch.tensor([[[[-2.0]], [[0.5]]]])
    condition8 = torch.tensor([[[[True, True]]]], dtype=torch.bool)
    return x0, x1, x2, condition8

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()])[2].to(torch.float32)
actual = tested(*inputs())[2]
torch.testing.assert_close(actual, expected, equal_nan=True)
