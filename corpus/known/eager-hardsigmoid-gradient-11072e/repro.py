# On eager, forward mode of output is -0.0260416674, expected -0.0260416667; off by 7.8e-10 (3.0e-08 of it),
# rounding explains 1e-15
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def directions(xs, number):
    made = []
    for place, x in enumerate(xs):
        i = torch.arange(x.numel(), device=x.device).view(x.shape) + (7 * number + 19 * place)
        v = (13 * i * i % 61 - 32).to(x.dtype) / 32
        made.append(v + 1j * v.abs() if x.is_complex() else v)
    return tuple(made)

def dual_numbers(f, xs, along):
    with torch.autograd.forward_ad.dual_level():
        duals = [torch.autograd.forward_ad.make_dual(x, v) for x, v in zip(xs, along(xs, 1), strict=True)]
        out, tangent = torch.autograd.forward_ad.unpack_dual(f(*duals))
        return (torch.zeros_like(out) if tangent is None else tangent,)

def fn(x):
    call = lambda x: torch.nn.functional.hardsigmoid(x)
    t0 = call(x)
    t1 = dual_numbers(call, (x,), directions)
    return (t0, t1)

def inputs():
    x = torch.tensor(1.0, dtype=torch.float64)
    return (x,)

tested = fn
actual = tested(*inputs())[1][0]
expected = torch.tensor(-0.026041666666666668, dtype=torch.float64).to(torch.float64)  # worked out in float64
torch.testing.assert_close(actual, expected, rtol=0, atol=1.1e-15, equal_nan=True)
