# On compiled, output[0, 0, 1, 0] is 1, expected 2 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.nn.functional.interpolate(x, scale_factor=[1.1, 1.1], mode='nearest')

def inputs():
    x = torch.tensor([[[[1.0], [2.0]]]])
    return (x,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 0, 1, 0], expected[0, 0, 1, 0], equal_nan=True)
