# On compiled-dynamic, RuntimeError: Promotion for Float8 Types is not supported, attempted to promote Bool
# and Float8_e5m2
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(condition, other):
    return torch.where(condition, 1, other)

def inputs():
    condition = torch.tensor(True, dtype=torch.bool)
    other = torch.tensor(1.0, dtype=torch.float8_e5m2)
    return condition, other

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=True, fullgraph=True)
tested(*inputs())
