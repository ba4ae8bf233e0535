# On compiled, output 1[0, 0, 0, 1] is 3, expected 6 (1 of 2 elements are wrong), and not because of a tie
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.nn.functional.adaptive_max_pool2d(x, [1, 2], return_indices=True)

def inputs():
    x = torch.ones([64])
    x[32] = -0.0
    x[48] = 0.01
    x = x.as_strided([1, 1, 16, 4], [64, 1, 1, 16])
    return (x,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[x.double().contiguous() for x in inputs()])[1]
actual = tested(*inputs())[1]
torch.testing.assert_close(actual[0, 0, 0, 1], expected[0, 0, 0, 1])
