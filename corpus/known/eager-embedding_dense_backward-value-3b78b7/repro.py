# On eager, output is 256, expected 512; off by 256 (50%), rounding explains 20
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(indices, grad_output):
    return torch.ops.aten.embedding_dense_backward.default(grad_output, indices, 1, -1, False)

def inputs():
    indices = torch.full([512], 0, dtype=torch.int64)
    grad_output = torch.ones([512, 1], dtype=torch.bfloat16)
    return indices, grad_output

tested = fn
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=21, equal_nan=True)
