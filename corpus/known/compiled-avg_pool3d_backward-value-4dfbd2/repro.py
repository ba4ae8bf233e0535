# On compiled, output[0, 0, 0, 0, 0] is 2305843009213693952, expected 2305843009213693951 (4 of 4 elements are
# wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x, grad_output):
    return torch.ops.aten.avg_pool3d_backward.default(grad_output, x, [1, 4, 1], [1, 1, 1], [0, 0, 0], False, False, None)

def inputs():
    x = torch.tensor([[[[[1], [2], [3], [4]]]]], dtype=torch.int64)
    grad_output = torch.tensor([[[[[9223372036854775806]]]]], dtype=torch.int64)
    return x, grad_output

tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=0)
