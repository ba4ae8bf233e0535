# On eager, output[0] is nan, expected -6.63037e-135 (2 of 2 elements are wrong)
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.nn.functional.silu(x)

def inputs():
    x = torch.tensor(complex(-314.39612, 0.7518177), dtype=torch.complex64)
    return (x,)

tested = fn
expected = fn(*[x.to(torch.complex128) for x in inputs()]).to(torch.complex64)
actual = tested(*inputs())
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e-38, equal_nan=True)
