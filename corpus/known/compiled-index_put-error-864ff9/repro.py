# On compiled, CppCompileError: C++ compile error: no match for ‘operator+’ (operand types are
# ‘at::vec::CPU_CAPABILITY::VecMask<float, 1>’ and ‘at::vec::CPU_CAPABILITY::Vectorized<bool>’)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, indices0, values):
    return x.index_put_([indices0], values, True)

def inputs():
    x = torch.tensor([[True, True]], dtype=torch.bool)
    indices0 = torch.tensor(0, dtype=torch.int64)
    values = torch.tensor([True, True], dtype=torch.bool)
    return x, indices0, values

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
