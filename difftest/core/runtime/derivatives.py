"""The ways in which a case asks for a derivative, each a function of `f` and the tensors that `f` takes.

Reproducers copy their source, so they may use only `torch` and the function that gives directions. Directions are
worked out from shapes, so that a case needs no further inputs, and every dtype holds them exactly.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

Tensors = Sequence[torch.Tensor]
Directions = Callable[[Tensors, int], tuple[torch.Tensor, ...]]
# The numbers of the directions: of the first derivative, of the second, and of the upstream gradient.
FIRST, SECOND, UPSTREAM = 1, 2, 3


def directions(xs: Tensors, number: int) -> tuple[torch.Tensor, ...]:
    made = []
    for place, x in enumerate(xs):
        i = torch.arange(x.numel(), device=x.device).view(x.shape) + (7 * number + 19 * place)
        v = (13 * i * i % 61 - 32).to(x.dtype) / 32
        made.append(v + 1j * v.abs() if x.is_complex() else v)
    return tuple(made)


def hermitian_directions(xs: Tensors, number: int) -> tuple[torch.Tensor, ...]:
    return tuple(v if number == 3 else v + v.mH for v in directions(xs, number))


def dual_numbers(f: Any, xs: Tensors, along: Directions) -> Tensors:
    with torch.autograd.forward_ad.dual_level():
        duals = [torch.autograd.forward_ad.make_dual(x, v) for x, v in zip(xs, along(xs, 1), strict=True)]
        out, tangent = torch.autograd.forward_ad.unpack_dual(f(*duals))
        return (torch.zeros_like(out) if tangent is None else tangent,)


def jvp(f: Any, xs: Tensors, along: Directions) -> Tensors:
    return torch.func.jvp(f, xs, along(xs, 1))[1:]


def double_backward(f: Any, xs: Tensors, along: Directions) -> Tensors:
    xs = [x.detach().requires_grad_() for x in xs]
    out = f(*xs)
    upstream = along([out], 3)[0].requires_grad_()
    first = torch.autograd.grad(out, xs, upstream, create_graph=True, materialize_grads=True)
    total: Any = sum((g.conj() * v).real.sum() for g, v in zip(first, along(xs, 1), strict=True))
    by_inputs = torch.autograd.grad(total, xs, retain_graph=True, materialize_grads=True)
    return tuple(g.detach() for g in (*by_inputs, *torch.autograd.grad(total, upstream)))


def jvp_of_vjp(f: Any, xs: Tensors, along: Directions) -> Any:
    def gradients(*xs: torch.Tensor) -> Any:
        out, backward = torch.func.vjp(f, *xs)[:2]
        return backward(along([out], 3)[0])

    return torch.func.jvp(gradients, xs, along(xs, 1))[1]


def jvp_of_jvp(f: Any, xs: Tensors, along: Directions) -> Tensors:
    def tangent(*xs: torch.Tensor) -> Any:
        return torch.func.jvp(f, xs, along(xs, 1))[1]

    return torch.func.jvp(tangent, xs, along(xs, 2))[1:]
