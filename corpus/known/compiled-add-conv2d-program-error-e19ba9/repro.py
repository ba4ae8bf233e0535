# On compiled, RuntimeError: self.stride(-1) must be 1 to view ComplexDouble as Double (different element
# sizes), but got 2
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import torch._inductor.config

def fn(x0, weight0):
    t0 = torch.conv2d(x0, weight0)
    return torch.add(x0, t0)

def inputs():
    x0 = torch.tensor([[[complex(1.0, 0.0)]], [[complex(2.0, 0.0)]]], dtype=torch.complex128)
    weight0 = torch.tensor([[[[complex(1.0, 0.0)]], [[complex(2.0, 0.0)]]], [[[complex(3.0, 0.0)]],
        [[complex(4.0, 0.0)]]]], dtype=torch.complex128)
    return x0, weight0

torch.set_num_threads(1)
torch._inductor.config.freezing = True
compiled = torch.compile(fn, dynamic=False, fullgraph=True)

def tested(x0, weight0):
    with torch.no_grad():
        return compiled(x0, weight0)

tested(*inputs())
