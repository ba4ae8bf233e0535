# On compiled, output is -9007199254740992, expected -9007199254741028
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x, grad_output):
    return torch.ops.aten.avg_pool2d_backward.default(grad_output, x, [1, 1], [1, 1], [0, 0], False, False, None)

def inputs():
    x = torch.tensor([[[[1]]]], dtype=torch.int64)
    grad_output = torch.tensor([[[[-9007199254741028]]]], dtype=torch.int64)
    return x, grad_output

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)
expected = fn(*inputs())
actual = tested(*inputs())
torch.testing.assert_close(actual, expected)
