# On eager, output[0, 0] is -inf, expected -0.983947 (1 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.batch_norm(x, None, None, None, None, True, 0.1, 1e-12, False)

def inputs():
    x = torch.tensor([[-1e-06], [1e-05]], dtype=torch.float16)
    return (x,)

torch.set_num_threads(1)
tested = fn
expected = fn(*[x.double() for x in inputs()]).to(torch.float16)
actual = tested(*inputs())
torch.testing.assert_close(actual[0, 0], expected[0, 0], rtol=0, atol=2, equal_nan=True)
