# On compiled, output[0, 0, 0, 0] is 4611686019492741120, expected 1 (96 of 96 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, grad_output):
    return torch.ops.aten.avg_pool2d_backward.default(grad_output, x, [1, 1], [2, 2], [0, 0], False, False, None)

def inputs():
    x = torch.arange(1, 97).to(torch.int64).reshape([32, 3, 1, 1])
    grad_output = torch.arange(1, 97).to(torch.int64)
    grad_output = grad_output.as_strided([32, 3, 1, 1], [3, 1, 3, 3])
    return x, grad_output

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*[(x.double() if x.is_floating_point() else x).contiguous() for x in inputs()])
actual = tested(*inputs())
torch.testing.assert_close(actual, expected)
