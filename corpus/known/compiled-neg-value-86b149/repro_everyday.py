# On compiled, output is 1, expected -1
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

class Config:
    read = lambda self: torch.ops.aten.ceil.default

config = Config()

def fn(x2):
    t0 = config.read()(x2)
    return t0

def inputs():
    x2 = torch.tensor([1.0])
    return (x2,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
tested(*inputs())
Config.read = lambda self: torch.ops.aten.neg.default
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
