# On eager, forward mode of output[0][1, 0] is 0, and differences of the float64 forward give 0.5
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

def fn(A, x):
    call = lambda A, x: torch.triangular_solve(x, A)
    t0 = call(A, x)
    t1 = dual_numbers(lambda *xs: call(*xs)[0], (A, x), directions)
    return (t0, t1)

def inputs():
    A = torch.tensor([[1.0, 1.0], [1.0, 1.0]])
    x = torch.tensor([[1.0], [2.0]])
    return A, x

torch.set_num_threads(1)
tested = fn

def moved(s):  # the forward in float64, a small step away
    args = [x.double() for x in inputs()]
    along = directions([args[0], args[1]], 1)
    args[0] = args[0] + s * along[0]
    args[1] = args[1] + s * along[1]
    out = fn(*args)[0][0]
    return out[1, 0]

h = 0.0001
expected = (moved(h) - moved(-h)) / (2 * h)
actual = tested(*inputs())[1][0]
torch.testing.assert_close(actual[1, 0], expected.to(torch.float32), rtol=0, atol=2.2e-05, equal_nan=True)
