# On compiled, output 1 has shape [1, 2, 1, 2], expected [2, 2, 1, 2]
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, x1, x2, condition8):
    t0 = torch.permute(x0, [0, 2, 1, 3])
    t1 = torch.permute(x1, [0, 2, 1, 3])
    t2 = torch.permute(x2, [0, 2, 1, 3])
    t3 = torch.permute(t1, [1, 0, 3, 2])
    t4 = torch.matmul(t0, t3)
    t5 = torch.full([], 2.0, dtype=torch.float64, device='cpu')
    t6 = torch.div(t4, t5)
    t7 = torch.full([], -1.7976931348623157e+308, dtype=torch.float64, device='cpu')
    t8 = torch.where(condition8, t6, t7)
    t9 = torch.softmax(t8, -1)
    t10 = torch.matmul(t9, t2)
    return (t2, t10)

def inputs():
    x0 = torch.tensor([[[[1.0, 2.0], [3.0, 4.0]]]], dtype=torch.float64)
    x1 = torch.arange(1, 9).to(torch.float64).reshape([1, 2, 2, 2])
    x2 = torch.arange(1, 9).to(torch.float64).reshape([1, 2, 2, 2])
    condition8 = torch.tensor([[True]], dtype=torch.bool)
    return x0, x1, x2, condition8

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())[1]
actual = tested(*inputs())[1]
assert actual.shape == expected.shape, (actual.shape, expected.shape)
