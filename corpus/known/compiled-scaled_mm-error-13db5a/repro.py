# On compiled, LoweringException: RuntimeError: mat_a must be row_major, got stride [1, 0]
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, mat2, scale_a, scale_b):
    return torch.ops.aten._scaled_mm.default(x, mat2, scale_a, scale_b, None, None, torch.float32)

def inputs():
    x = torch.tensor([1.0], dtype=torch.float8_e4m3fn)
    x = x.as_strided([1, 1], [1, 0])
    mat2 = torch.tensor([[1.0]], dtype=torch.float8_e4m3fn)
    scale_a = torch.tensor(1.0)
    scale_b = torch.tensor(1.0)
    return x, mat2, scale_a, scale_b

tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
