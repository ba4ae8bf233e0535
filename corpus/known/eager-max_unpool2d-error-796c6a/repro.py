# On eager, RuntimeError: view size is not compatible with input tensor's size and stride (at least one
# dimension spans across two contiguous subspaces). Use .reshape(...) instead.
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
    total = sum(((g.conj() * v).real.sum() for g, v in zip(first, along(xs, 1), strict=True)))
    by_inputs = torch.autograd.grad(total, xs, retain_graph=True, materialize_grads=True)
    return tuple((g.detach() for g in (*by_inputs, *torch.autograd.grad(total, upstream))))

def fn(x, indices):
    call = lambda x: torch.ops.aten.max_unpool2d.default(x, indices, [2, 2])
    t0 = call(x)
    t1 = double_backward(call, (x,), directions)
    return (t0, t1)

def inputs():
    x = torch.arange(1, 9).to(torch.float32).reshape([2, 1, 2, 2])
    indices = torch.tensor([1, 2, 1, 2, 3, 0, 3, 0], dtype=torch.int64)
    indices = indices.as_strided([2, 1, 2, 2], [2, 4, 4, 1])
    return x, indices

torch.set_num_threads(1)
tested = fn
tested(*inputs())
