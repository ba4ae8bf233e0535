# On eager, jvp of jvp of output[1] is 0, and differences of the float64 forward give 0.07324219
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def directions(xs, number):
    made = []
    for place, x in enumerate(xs):
        i = torch.arange(x.numel(), device=x.device).view(x.shape) + (7 * number + 19 * place)
        v = (13 * i * i % 61 - 32).to(x.dtype) / 32
        made.append(v + 1j * v.abs() if x.is_complex() else v)
    return tuple(made)

def jvp_of_jvp(f, xs, along):

    def tangent(*xs):
        return torch.func.jvp(f, xs, along(xs, 1))[1]
    return torch.func.jvp(tangent, xs, along(xs, 2))[1:]

def fn(A):
    call = lambda A: torch.linalg.slogdet(A)
    t0 = call(A)
    t1 = jvp_of_jvp(lambda *xs: call(*xs)[1], (A,), directions)
    return (t0, t1)

def inputs():
    A = torch.tensor([[1.0]])
    return (A,)

torch.set_num_threads(1)
tested = fn

def moved(s, t):  # the forward in float64, a small step away
    args = [x.double() for x in inputs()]
    along = directions([args[0]], 1)
    args[0] = args[0] + s * along[0]
    along = directions([args[0]], 2)
    args[0] = args[0] + t * along[0]
    out = fn(*args)[0][1]
    return out

h = 0.0001
expected = (moved(h, h) - moved(h, -h) - moved(-h, h) + moved(-h, -h)) / (4 * h * h)
actual = tested(*inputs())[1][0]
torch.testing.assert_close(actual, expected.to(torch.float32), rtol=0, atol=2e-06, equal_nan=True)
