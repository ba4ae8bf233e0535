# On compiled, output has shape [1, 1, 2], expected [1, 2]
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

class Config:
    read = lambda self: torch.ops.aten.stack.default

config = Config()

def fn(tensors0_0, tensors1_0):
    t0 = config.read()([tensors0_0, tensors1_0], -1)
    return t0

def inputs():
    tensors0_0 = torch.tensor([[1.0]])
    tensors1_0 = torch.tensor([[1.0]])
    return tensors0_0, tensors1_0

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
Config.read = lambda self: torch.ops.aten.cat.default
expected = fn(*inputs())
actual = tested(*inputs())
assert actual.shape == expected.shape, (actual.shape, expected.shape)
