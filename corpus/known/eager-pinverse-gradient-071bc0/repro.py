# On eager, double backward of output by self[1, 0, 0] is 0.02484131, and differences of the float64 forward
# give 0.05285645
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def directions(xs, number):
    made = []
    for place, x in enumerate(xs):
        i = torch.arange(x.numel(), device=x.device).view(x.shape) + (7 * number + 19 * place)
        v = (13 * i * i % 61 - 32).to(x.dtype) / 32
        made.append(v + 1j * v.abs() if x.is_complex() else v)
    return tuple(made)

def double_backward(f, xs, along):
    xs = [x.detach().requires_grad_() for x in xs]
    out = f(*xs)
    upstream = along([out], 3)[0].requires_grad_()
    first = torch.autograd.grad(out, xs, upstream, create_graph=True, materialize_grads=True)
    total: Any = sum(((g.conj() * v).real.sum() for g, v in zip(first, along(xs, 1), strict=True)))
    by_inputs = torch.autograd.grad(total, xs, retain_graph=True, materialize_grads=True)
    return tuple((g.detach() for g in (*by_inputs, *torch.autograd.grad(total, upstream))))

def fn(x):
    call = lambda x: torch.pinverse(x, 0.01)
    t0 = call(x)
    t1 = double_backward(call, (x,), directions)
    return (t0, t1)

def inputs():
    x = torch.tensor([[complex(1.0, 0.0), complex(1.0, 0.0)], [complex(1.0, 0.0), complex(1.0, 0.0)]],
        dtype=torch.complex128)
    return (x,)

torch.set_num_threads(1)
tested = fn

def moved(s, t):  # the forward in float64, a small step away
    args = [x.to(torch.complex128) for x in inputs()]
    along = directions([args[0]], 1)
    args[0] = args[0] + s * along[0]
    torch.view_as_real(args[0].data)[1, 0, 0] += t
    out = fn(*args)[0]
    return (out.conj() * directions([out], 3)[0]).real.sum()

h = 0.0001
expected = (moved(h, h) - moved(h, -h) - moved(-h, h) + moved(-h, -h)) / (4 * h * h)
actual = tested(*inputs())[1][0]
torch.testing.assert_close(torch.view_as_real(actual)[1, 0, 0], expected.to(torch.float64), rtol=0, atol=3.2e-06, equal_nan=True)
