# On eager, output[0, 0] is inf, expected 51.969 (4 of 4 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.matrix_exp(x)

def inputs():
    x = torch.tensor([[1.0, 2.0], [3.0, 4.0]], dtype=torch.bfloat16)
    return (x,)

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.bfloat16)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=26, equal_nan=True)
