# On compiled-dynamic, TorchRuntimeError: RuntimeError when making fake tensor call: RuntimeError: isIntList()
# INTERNAL ASSERT FAILED at "/__w/pytorch/pytorch/aten/src/ATen/core/ivalue_inl.h":1981, please report a ...
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(grad_output, n0, n1, n2, n3):
    return torch.ops.aten.upsample_bilinear2d_backward.default(grad_output, [1, 1], [n0, n1, n2, n3], False)

def inputs():
    grad_output = torch.tensor([[[[1.0]]]])
    return grad_output, 1, 1, 1, 1

tested = torch.compile(fn, dynamic=True, fullgraph=True)
tested(*inputs())
