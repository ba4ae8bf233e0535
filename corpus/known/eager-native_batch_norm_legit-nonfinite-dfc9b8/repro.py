# On eager, output 0[1, 0] is inf, expected 0.597461 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.ops.aten._native_batch_norm_legit.no_stats(x, None, None, True, 0.1, 1e-12)

def inputs():
    x = torch.tensor([[-8.3e-07], [6.6e-07]], dtype=torch.float16)
    return (x,)

tested = fn
expected = fn(*[x.double() for x in inputs()])[0].to(torch.float16)
actual = tested(*inputs())[0]
torch.testing.assert_close(actual[1, 0], expected[1, 0], rtol=0, atol=1.2, equal_nan=True)
