# On compiled, it gives 1, which this random operator never gives on these arguments
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def fn(x):
    return torch.native_dropout(x, 0.5, None)

def inputs():
    x = torch.tensor(1.0)
    return (x,)

torch.set_num_threads(1)
tested = torch.compile(fn, dynamic=False, fullgraph=True)

def quantiles(function):
    return torch.stack([function(*inputs())[0] for _ in range(2000)]).flatten().double().nan_to_num().sort().values

expected, again, actual = quantiles(fn), quantiles(fn), quantiles(tested)
chance = (again - expected).abs().mean() + 0.005 * expected.abs().mean()
assert (actual - expected).abs().mean() <= 5 * chance, (actual.mean(), expected.mean())
