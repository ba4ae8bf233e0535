# On compiled-triton, RuntimeError: as_strided_scatter: sizes [1, 2], strides [4, 1], storage offset 2  and
# itemsize 4 requiring a storage size of 16 are out of bounds for storage of size 12
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x0, index0, src0):
    t0 = x0.scatter_(0, index0, src0)
    t1 = torch.as_strided(x0, [1, 2], [4, 1], 2)
    return t1.sub_(7)

def inputs():
    x0 = torch.tensor([0.0, 1.0, 2.0, 3.0])
    x0 = x0.as_strided([3], [1], 1)
    index0 = torch.tensor([1], dtype=torch.int64)
    src0 = torch.tensor([1.0])
    return x0, index0, src0

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
