# On compiled, RuntimeError: Promotion for Float8 Types is not supported, attempted to promote Bool and
# Float8_e4m3fn
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.nn.functional.pad(x, [1, 1], 'circular')

def inputs():
    x = torch.tensor([[[1.0]]], dtype=torch.float8_e4m3fn)
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
