# On eager, RuntimeError: one of the variables needed for gradient computation has been modified by an inplace
# operation: [CPUBFloat16Type [2, 1]], which is output 0 of AsStrided, is at version 3; expected version 2 ...
# Seen with torch 2.14.1+cu130 on AVX512.
import torch

def directions(xs, number):
    made = []
    for place, x in enumerate(xs):
        i = torch.arange(x.numel(), device=x.device).view(x.shape) + (7 * number + 19 * place)
        v = (13 * i * i % 61 - 32).to(x.dtype) / 32
        made.append(v + 1j * v.abs() if x.is_complex() else v)
    return tuple(made)

def jvp_of_vjp(f, xs, along):

    def gradients(*xs):
        out, backward = torch.func.vjp(f, *xs)[:2]
        return backward(along([out], 3)[0])
    return torch.func.jvp(gradients, xs, along(xs, 1))[1]

def fn(x):
    call = lambda x: torch.ops.aten.vander.default(x)
    t0 = call(x)
    t1 = jvp_of_vjp(call, (x,), directions)
    return (t0, t1)

def inputs():
    x = torch.tensor([1.0, 2.0], dtype=torch.bfloat16)
    return (x,)

torch.set_num_threads(1)
tested = fn
tested(*inputs())
