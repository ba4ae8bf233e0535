# On eager, output[0, 0, 3, 0] is 3.5, expected 1.5 (6 of 8 elements are wrong); off by 2 (133%), rounding
# explains 1.2e-05
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.nn.functional.interpolate(x, scale_factor=[2.0, 0.5], align_corners=False, mode='bilinear', antialias=True)

def inputs():
    x = torch.tensor([1.0, 5.0, 2.0, 6.0, 3.0, 7.0, 4.0, 8.0])
    x = x.as_strided([1, 2, 2, 2], [8, 1, 4, 2])
    return (x,)

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double().contiguous() for x in inputs()]).to(torch.float32)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
