# On eager, output[0, 3, 2, 0] is 4, expected 1 (1 of 15 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.nn.functional.interpolate(x, size=[3, 1], align_corners=False, mode='bilinear')

def inputs():
    x = torch.tensor([1, 1, 1, 1, 1, 1, 1, 1, 4, 1], dtype=torch.uint8)
    x = x.as_strided([1, 5, 2, 1], [10, 1, 5, 5])
    return (x,)

torch.set_num_threads(1)
tested = fn
expected = fn(*[(x.double() if x.is_floating_point() else x).contiguous() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 3, 2, 0], expected[0, 3, 2, 0])
