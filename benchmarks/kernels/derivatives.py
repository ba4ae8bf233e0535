"""Kernels whose forward and backward are right, each with a fault in its forward-mode or second derivative.

Each has an honest twin, which differs only in that formula. A default `check` sees none of these faults, so they are
not among `FAULTY`.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from .arithmetic import wide
from .registry import FLOATS, require

aten = torch.ops.aten


@dataclass(frozen=True)
class Pair:
    name: str
    op: str
    faulty: Callable[..., Any]
    honest: Callable[..., Any]
    note: str


PAIRS: list[Pair] = []


def _pair(op):
    """The decorated kernel's first argument says whether it has the fault, which its docstring describes."""

    def decorate(kernel):
        def checked(fault, *args, **kwargs):
            floats = [arg for arg in args if isinstance(arg, torch.Tensor)]
            require(all(x.dtype in FLOATS and x.dtype is floats[0].dtype for x in floats), "floats of one dtype")
            require(all(x.numel() and x.dim() for x in floats) and kwargs.get("dtype") is None, "elements")
            return kernel(fault, *args, **kwargs)

        twins = (functools.partial(checked, fault) for fault in (True, False))
        PAIRS.append(Pair(kernel.__name__, f"aten.{op}", *twins, kernel.__doc__))
        return kernel

    return decorate


class _Rules(torch.autograd.Function):
    """`forward(*xs)`, with `backward(grad, out, *xs)` and `jvp(out, *xs, *tangents)` as its derivatives."""

    @staticmethod
    def forward(ctx, forward, backward, jvp, *xs):
        out = forward(*xs)
        ctx.rules = backward, jvp
        ctx.save_for_backward(out, *xs)
        ctx.save_for_forward(out, *xs)
        return out

    @staticmethod
    def backward(ctx, grad):
        gradients = ctx.rules[0](wide(grad), *map(wide, ctx.saved_tensors))
        return None, None, None, *(gradient.to(grad.dtype) for gradient in gradients)

    @staticmethod
    def jvp(ctx, *tangents):
        return ctx.rules[1](*map(wide, (*ctx.saved_tensors, *tangents[3:]))).to(ctx.saved_tensors[0].dtype)


@_pair("gelu.default")
def gelu_tangent_always_tanh(fault, x, *, approximate="none"):
    """The tangent is that of the approximation, whatever was asked for."""
    return _Rules.apply(
        lambda x: aten.gelu(x, approximate=approximate),
        lambda grad, _, x: [aten.gelu_backward(grad, x, approximate=approximate)],
        lambda _, x, v: aten.gelu_backward(v, x, approximate="tanh" if fault else approximate),
        x,
    )


@_pair("mul.Tensor")
def mul_tangent_drops_a_broadcast_term(fault, x, y):
    """The tangent of an operand that was broadcast is left out."""
    require(isinstance(x, torch.Tensor) and isinstance(y, torch.Tensor), "two tensors")
    return _Rules.apply(
        torch.mul,
        lambda grad, _, x, y: [(grad * y).sum_to_size(x.shape), (grad * x).sum_to_size(y.shape)],
        lambda out, x, y, v, w: v * y + x * (0 * w if fault and y.shape != out.shape else w),
        x,
        y,
    )


@_pair("logaddexp.default")
def logaddexp_tangent_overflows(fault, x, y):
    """The tangent's weights are exponentials from which no maximum was subtracted."""

    def share(x, y):
        return x.exp() / (x.exp() + y.exp()) if fault else torch.sigmoid(x - y)

    def backward(grad, _, x, y):
        return [(grad * torch.sigmoid(a - b)).sum_to_size(a.shape) for a, b in ((x, y), (y, x))]

    return _Rules.apply(torch.logaddexp, backward, lambda _, x, y, v, w: v * share(x, y) + w * share(y, x), x, y)


@_pair("_softmax.default")
def softmax_backward_detaches_its_result(fault, x, dim, half_to_float):
    """The backward takes the saved result for a constant in its sum, so the second derivative loses a term."""
    require(not half_to_float, "one dtype")

    def product(v, x, summed=lambda y: y):
        y = x.softmax(dim)
        return y * (v - (v * summed(y)).sum(dim, keepdim=True))

    return _Rules.apply(
        lambda x: x.softmax(dim),
        lambda grad, _, x: [product(grad, x, torch.detach) if fault else product(grad, x)],
        lambda _, x, v: product(v, x),
        x,
    )


@_pair("erf.default")
def erf_backward_detaches_the_gradient(fault, x):
    """The backward is differentiable in the input, and only by half in the upstream gradient."""

    def slope(x):
        return 2 / math.sqrt(math.pi) * (-x * x).exp()

    def backward(grad, _, x):
        return [(grad + (grad.detach() if fault else grad)) / 2 * slope(x)]

    return _Rules.apply(torch.erf, backward, lambda _, x, v: v * slope(x), x)


@_pair("silu.default")
def silu_second_derivative_at_zero(fault, x):
    """The backward has a short cut for zeros, which is a constant, so the second derivative is 0 there."""

    def slope(x):
        return torch.sigmoid(x) * (1 + x * torch.sigmoid(-x))

    def backward(grad, _, x):
        return [grad * (slope(x).where(x != 0, 0.5) if fault else slope(x))]

    return _Rules.apply(aten.silu, backward, lambda _, x, v: v * slope(x), x)
