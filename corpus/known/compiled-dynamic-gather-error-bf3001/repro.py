# On compiled-dynamic, TorchRuntimeError: RuntimeError when making fake tensor call: RuntimeError: Cannot call
# numel() on tensor with symbolic sizes/strides
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, index, out):
    return torch.gather(x, 0, index, out=out)

def inputs():
    x = torch.tensor([1.0])
    index = torch.tensor([0, 0], dtype=torch.int64)
    out = torch.tensor([1.0, 2.0])
    return x, index, out

tested = torch.compile(fn, dynamic=True, fullgraph=True)
tested(*inputs())
