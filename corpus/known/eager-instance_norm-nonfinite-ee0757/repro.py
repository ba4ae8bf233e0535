# On eager, output[0, 0, 0] is -inf, expected -0.231918 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.instance_norm(x, None, None, None, None, True, 0.1, 1e-12, False)

def inputs():
    x = torch.tensor([[[-6e-08, 4e-07]]], dtype=torch.float16)
    return (x,)

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 0, 0], expected[0, 0, 0], rtol=0, atol=0.47, equal_nan=True)
