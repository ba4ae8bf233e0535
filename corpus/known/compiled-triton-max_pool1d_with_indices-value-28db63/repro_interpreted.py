# On compiled-triton, output 1[0, 0, 0] is -1, expected 1 (1 of 2 elements are wrong), and not because of a
# tie
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x):
    return torch.max_pool1d_with_indices(x, [2], [1], [1], [2])

def inputs():
    x = torch.tensor([[[1, -9223372036854775808]]], dtype=torch.int64)
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)
expected = fn(*inputs())[1]
actual = tested(*inputs())[1]
torch.testing.assert_close(actual[0, 0, 0], expected[0, 0, 0])
