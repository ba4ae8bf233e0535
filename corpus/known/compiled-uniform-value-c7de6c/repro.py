# aten.uniform_.default on compiled: it gives values that this random operator never gives
# Seen with torch 2.14.1+cu130 on AVX2.
import torch

def fn(x):
    return torch.ops.aten.uniform_.default(x, 1.0, 2.0)

def inputs():
    x = torch.tensor(complex(1.0, 0.0), dtype=torch.complex128)
    return (x,)

tested = torch.compile(fn, dynamic=False, fullgraph=True)

def quantiles(function):
    return torch.stack([function(*inputs()) for _ in range(2000)]).real.flatten().double().nan_to_num().sort().values

expected, again, actual = quantiles(fn), quantiles(fn), quantiles(tested)
chance = (again - expected).abs().mean() + 0.005 * expected.abs().mean()
assert (actual - expected).abs().mean() <= 5 * chance, (actual.mean(), expected.mean())
