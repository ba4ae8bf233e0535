# On compiled, RuntimeError: Only Tensors of floating point and complex dtype can require gradients
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x0, x1, x2):
    t0 = torch.ops.aten.permute.default(x0, [0, 2, 1, 3])
    t1 = torch.ops.aten.permute.default(x1, [0, 2, 1, 3])
    t2 = torch.ops.aten.permute.default(x2, [0, 2, 1, 3])
    t3 = torch.ops.aten.mul.Scalar(t0, 0.7071067811865476)
    t4 = torch.ops.aten.transpose.int(t1, -2, -1)
    t5 = torch.ops.aten.mul.Scalar(t4, 0.7071067811865476)
    t6 = torch.ops.aten.matmul.default(t3, t5)
    t7 = torch.ops.aten._safe_softmax.default(t6, -1)
    return torch.ops.aten.matmul.default(t7, t2)

def inputs():
    x0 = torch.tensor([[[[True, True]]]], dtype=torch.bool)
    x1 = torch.tensor([[[[1.0, 2.0]], [[3.0, 4.0]]]])
    x2 = torch.tensor([[[[1.0, 2.0]], [[3.0, 4.0]]]])
    return x0, x1, x2

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
