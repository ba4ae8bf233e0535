# On eager, RuntimeError: Expected a proper Tensor but got None (or an undefined Tensor in C++) for argument
# #2 'weight'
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

def fn(x, running_mean, running_var):
    call = lambda x: torch.ops.aten._batch_norm_with_update.default(x, None, None, running_mean, running_var, 0.1, 1e-05)
    t0 = call(x)
    t1 = double_backward(lambda *xs: call(*xs)[0], (x,), directions)
    return (t0, t1)

def inputs():
    x = torch.tensor([[1.0], [2.0]])
    running_mean = torch.tensor([1.0])
    running_var = torch.tensor([1.0])
    return x, running_mean, running_var

torch.set_num_threads(1)
tested = fn
tested(*inputs())
