# On compiled, TorchRuntimeError: RuntimeError when making fake tensor call: RuntimeError: result type Float
# can't be cast to the desired output type Long
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.native_dropout(x, 0.5, True)

def inputs():
    x = torch.tensor(complex(1.0, 0.0), dtype=torch.complex128)
    return (x,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
