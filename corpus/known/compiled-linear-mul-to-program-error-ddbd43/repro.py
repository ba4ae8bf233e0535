# On compiled, RuntimeError: _weight_int8pack_mm_cpu : expect scales to be 1d tensor with size 1
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x1, x2, other3):
    t0 = x1.to(torch.bfloat16)
    t1 = torch.nn.functional.linear(x2, t0)
    return torch.mul(t1, other3)

def inputs():
    x1 = torch.tensor([[1, 2]], dtype=torch.int8)
    x2 = torch.tensor([[[0.0, 0.676], [0.918, 0.0]]], dtype=torch.bfloat16)
    other3 = torch.tensor([0.01166, 0.326], dtype=torch.bfloat16)
    return x1, x2, other3

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
