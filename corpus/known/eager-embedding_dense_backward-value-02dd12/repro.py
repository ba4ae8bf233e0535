# On eager, output is 477.75, expected 460.75; off by 17 (4%), rounding explains 2.3
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(indices, grad_output):
    return torch.ops.aten.embedding_dense_backward.default(grad_output, indices, 1, -1, False)

def inputs():
    indices = torch.full([512], 0, dtype=torch.int64)
    grad_output = torch.full([512, 1], 0.9, dtype=torch.float16)
    return indices, grad_output

tested = fn
expected = fn(*[x.double() if x.is_floating_point() else x for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=2.3, equal_nan=True)
