# On compiled, CppCompileError: C++ compile error: invalid cast from type ‘const
# at::vec::CPU_CAPABILITY::Vectorized<c10::Float8_e5m2>’ to type ‘const c10::Float8_e5m2*’
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.all(x, 0)

def inputs():
    x = torch.tensor([1.0, 1.0], dtype=torch.float8_e5m2)
    return (x,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
