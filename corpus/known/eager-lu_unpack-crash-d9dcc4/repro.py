# On eager, the process was killed by SIGABRT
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

def fn(LU_data, LU_pivots):
    call = lambda LU_data: torch.ops.aten.lu_unpack.default(LU_data, LU_pivots, False)
    t0 = call(LU_data)
    t1 = double_backward(lambda *xs: call(*xs)[2], (LU_data,), directions)
    return (t0, t1)

def inputs():
    LU_data = torch.tensor([[1.0], [2.0]])
    LU_pivots = torch.tensor([1], dtype=torch.int32)
    return LU_data, LU_pivots

torch.set_num_threads(1)
tested = fn
tested(*inputs())
