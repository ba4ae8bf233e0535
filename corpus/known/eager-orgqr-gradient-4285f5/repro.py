# On eager, jvp of jvp of output[3, 1] is -0.5410156, and differences of the float64 forward give 2.291016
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

def fn(x, input2):
    call = lambda x, input2: torch.orgqr(x, input2)
    t0 = call(x, input2)
    t1 = jvp_of_jvp(call, (x, input2), directions)
    return (t0, t1)

def inputs():
    x = torch.tensor([[1.0, 2.0, 3.0, 4.0], [0.0, 6.0, 7.0, 8.0], [0.0, 0.0, 10.0, 10.0], [0.0, 0.0,
        0.0, 10.0]])
    input2 = torch.tensor([2.0])
    return x, input2

torch.set_num_threads(1)
tested = fn

def moved(s, t):  # the forward in float64, a small step away
    args = [x.double() for x in inputs()]
    along = directions([args[0], args[1]], 1)
    args[0] = args[0] + s * along[0]
    args[1] = args[1] + s * along[1]
    along = directions([args[0], args[1]], 2)
    args[0] = args[0] + t * along[0]
    args[1] = args[1] + t * along[1]
    out = fn(*args)[0]
    return out[3, 1]

h = 0.0001
expected = (moved(h, h) - moved(h, -h) - moved(-h, h) + moved(-h, -h)) / (4 * h * h)
actual = tested(*inputs())[1][0]
torch.testing.assert_close(actual[3, 1], expected.to(torch.float32), rtol=0, atol=7.6e-05, equal_nan=True)
