# On compiled-dynamic, LoweringException: TypeError: int() argument must be a string, a bytes-like object or a
# real number, not 'GreaterThan'
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, n0):
    return torch.ops.aten.constant_pad_nd.default(x1, [1, 1], n0 <= ((4 - x1.shape[0]) + x1.shape[1]))

def inputs():
    x1 = torch.arange(1, 7).to(torch.int64).reshape([3, 2])
    return x1, 0.5

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=True, fullgraph=True)
tested(*inputs())
