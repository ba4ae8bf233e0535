# On compiled, LoweringException: RuntimeError: mat_b must be col_major, got stride [2, 1]
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, mat2, scale_a, scale_b):
    return torch.ops.aten._scaled_mm.default(x, mat2, scale_a, scale_b, None, None, torch.float32)

def inputs():
    x = torch.tensor([[1.0]], dtype=torch.float8_e4m3fn)
    mat2 = torch.tensor([[1.0, 1.0]], dtype=torch.float8_e4m3fn)
    scale_a = torch.tensor(1.0)
    scale_b = torch.tensor(1.0)
    return x, mat2, scale_a, scale_b

tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
