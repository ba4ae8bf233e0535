# On compiled, output[0, 0, 0, 0] is 2.99219, expected 2.62432 (2 of 2 elements are wrong); off by 0.368
# (14%), eager by 0.00068, rounding explains 0.044
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, x1, x2, other7):
    t0 = torch.ops.aten.permute.default(x0, [0, 2, 1, 3])
    t1 = torch.ops.aten.permute.default(x1, [0, 2, 1, 3])
    t2 = torch.ops.aten.permute.default(x2, [0, 2, 1, 3])
    t3 = torch.ops.aten.mul.Scalar(t0, 0.7598356856515925)
    t4 = torch.ops.aten.transpose.int(t1, -2, -1)
    t5 = torch.ops.aten.mul.Scalar(t4, 0.7598356856515925)
    t6 = torch.ops.aten.matmul.default(t3, t5)
    t7 = torch.ops.aten.add.Tensor(t6, other7, alpha=-1)
    t8 = torch.ops.aten._safe_softmax.default(t7, -1)
    return torch.ops.aten.matmul.default(t8, t2)

def inputs():
    x0 = torch.tensor([[[[1.0, 2.0]]]], dtype=torch.float16)
    x1 = torch.tensor([[[[1.0, 2.0]], [[3.0, 4.0]]]], dtype=torch.float16)
    x2 = torch.tensor([[[[1.0, 2.0]], [[3.0, 4.0]]]], dtype=torch.float16)
    other7 = torch.tensor([[[[1.0, 3.0]]]], dtype=torch.float16)
    return x0, x1, x2, other7

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0.054, equal_nan=True)
