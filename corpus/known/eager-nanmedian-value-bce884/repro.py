# On eager, output 0[0] is -1, expected 1 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.nanmedian(x, 0)

def inputs():
    x = torch.tensor([[1.0, -1.0]])
    x = x.expand([2, 2])
    return (x,)

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double().contiguous() for x in inputs()])[0].to(torch.float32)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual, expected, equal_nan=True)
