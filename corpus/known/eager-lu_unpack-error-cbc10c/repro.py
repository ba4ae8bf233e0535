# On eager, RuntimeError: Trying to set a forward gradient that has a different size than that of the original
# Tensor, this is not supported. Tensor is of size [0] while the given forward gradient is of size [1, 1].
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

def fn(LU_data, LU_pivots):
    call = lambda LU_data: torch.ops.aten.lu_unpack.default(LU_data, LU_pivots, False)
    t0 = call(LU_data)
    t1 = dual_numbers(lambda *xs: call(*xs)[1], (LU_data,), directions)
    return (t0, t1)

def inputs():
    LU_data = torch.tensor([[1.0]])
    LU_pivots = torch.tensor([1], dtype=torch.int32)
    return LU_data, LU_pivots

torch.set_num_threads(1)
tested = fn
tested(*inputs())
