# On compiled-triton, it gives values that this random operator never gives
# Seen with torch 2.14.1+cu130 on AVX512.
import torch
import difftest.backends.triton.h100

def fn(x):
    return x.uniform_(1.0, 2.0)

def inputs():
    x = torch.tensor(complex(1.0, 0.0), dtype=torch.complex64)
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True, backend=difftest.backends.triton.h100.inductor_for_h100)

def quantiles(function):
    return torch.view_as_real(torch.stack([function(*inputs()) for _ in range(2000)])).flatten().double().nan_to_num().sort().values

expected, again, actual = quantiles(fn), quantiles(fn), quantiles(tested)
chance = (again - expected).abs().mean() + 0.005 * expected.abs().mean()
assert (actual - expected).abs().mean() <= 5 * chance, (actual.mean(), expected.mean())
