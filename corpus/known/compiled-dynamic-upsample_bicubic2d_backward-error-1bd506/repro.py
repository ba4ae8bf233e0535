# On compiled-dynamic, TorchRuntimeError: RuntimeError when making fake tensor call: RuntimeError: isIntList()
# INTERNAL ASSERT FAILED at "/__w/pytorch/pytorch/aten/src/ATen/core/ivalue_inl.h":1981, please report a ...
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(grad_output, n0, n1, n2, n3):
    return torch.ops.aten.upsample_bicubic2d_backward.default(grad_output, [n0, 1], [n1, n2, n3, 1], False, 2.0, 1.0)

def inputs():
    grad_output = torch.tensor([[[[1.0], [2.0]]]])
    return grad_output, 2, 1, 1, 1

tested = torch.compile(fn, dynamic=True, fullgraph=True)
tested(*inputs())
