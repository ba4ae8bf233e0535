# On eager, RuntimeError: The size of tensor a (3) must match the size of tensor b (2) at non-singleton
# dimension 0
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

def fn(x, index, src):
    call = lambda x, src: torch.ops.aten.scatter_reduce.two(x, 0, index, src, 'amax')
    t0 = call(x, src)
    t1 = dual_numbers(call, (x, src), directions)
    return (t0, t1)

def inputs():
    x = torch.tensor([1.0])
    index = torch.tensor([0, 0], dtype=torch.int64)
    src = torch.tensor([1.0, 2.0, 3.0])
    return x, index, src

torch.set_num_threads(1)
tested = fn
tested(*inputs())
