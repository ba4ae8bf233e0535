# On compiled, RuntimeError: Promotion for Float8 Types is not supported, attempted to promote Bool and
# Float8_e5m2
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, src):
    return torch.select_scatter(x, src, 0, 0)

def inputs():
    x = torch.tensor([1.0], dtype=torch.float8_e5m2)
    src = torch.tensor(1.0, dtype=torch.float8_e5m2)
    return x, src

tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
