# On compiled-triton, AssertionError: <built-in function getitem> is not an OpOverload
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(self0, other0):
    return torch.ops.aten._foreach_mul_.List([self0], [other0])

def inputs():
    self0 = torch.tensor(complex(1.0, 0.0), dtype=torch.complex128)
    other0 = torch.tensor(complex(1.0, 0.0), dtype=torch.complex128)
    return self0, other0

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
tested(*inputs())
