# On eager, output[0, 0, 0, 2] is 2, expected 1 (2 of 8 elements are wrong); off by 1 (100%), rounding
# explains 4.8e-07
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.nn.functional.interpolate(x, scale_factor=[2.0, 2.3], mode='nearest')

def inputs():
    x = torch.tensor([[[[1.0, 2.0]]]])
    return (x,)

torch.set_num_threads(1)
tested = fn
actual = tested(*inputs())
expected = torch.tensor(1.0, dtype=torch.float64).to(torch.float32)  # worked out in float64
torch.testing.assert_close(actual[0, 0, 0, 2], expected, equal_nan=True)
