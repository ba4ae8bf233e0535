"""Kernels whose forward is eager's and whose hand-written backward is wrong."""

import torch

from ..arithmetic import wide
from ..inputs import call, randn, values
from ..pointers import misread, packed
from ..registry import faulty_of, require

aten = torch.ops.aten
faulty = faulty_of("gradient", differentiable=True)


class _Unary(torch.autograd.Function):
    """`forward(x)`, with `backward(grad, x, out)` as its gradient."""

    @staticmethod
    def forward(ctx, x, forward, backward):
        out = forward(x)
        ctx.save_for_backward(x, out)
        ctx.rule = backward
        return out

    @staticmethod
    def backward(ctx, grad):
        return ctx.rule(grad, *ctx.saved_tensors), None, None


def _on_gradient(x, change):
    """`x` itself, with `change` applied to the gradient that flows back through it."""
    return _Unary.apply(x, torch.clone, lambda grad, *_: change(grad))


def _leaf(x):
    return x.requires_grad_()


@faulty("gelu.default", lambda: call(_leaf(randn(40))))
def gelu_backward_always_tanh(x, *, approximate="none"):
    """The forward is exact and the backward is that of the approximation."""
    return _Unary.apply(
        x,
        lambda x: aten.gelu(x, approximate=approximate),
        lambda grad, x, _: aten.gelu_backward(grad, x, approximate="tanh"),
    )


@faulty("silu.default", lambda: call(_leaf(randn(4, 5))))
def silu_assumes_contiguous_gradient(x):
    """Reads the upstream gradient linearly, though that of `sum()` is expanded."""
    return _on_gradient(aten.silu(x), lambda grad: misread(grad, packed(grad.shape)))


@faulty("_softmax.default", lambda: call(_leaf(randn(3, 4)), 0, False))
def softmax_backward_on_last_dimension(x, dim, half_to_float):
    """`dim` is not saved for the backward."""
    return _Unary.apply(
        x,
        lambda x: aten._softmax(x, dim, half_to_float),
        lambda grad, x, out: aten._softmax_backward_data(grad, out, -1, x.dtype),
    )


@faulty("relu.default", lambda: call(_leaf(values(0.0, 1.0))))
def relu_gradient_at_zero(x):
    """Lets the gradient through at exactly zero."""
    return _Unary.apply(x, torch.relu, lambda grad, x, _: grad.masked_fill(x < 0, 0))


@faulty("sigmoid.default", lambda: call(_leaf(randn(40))))
def sigmoid_saves_in_bfloat16(x):
    """Saves its output in bfloat16 to spare memory."""
    return _Unary.apply(x, torch.sigmoid, lambda grad, x, out: aten.sigmoid_backward(grad, out.bfloat16().to(x.dtype)))


@faulty("amax.default", lambda: call(_leaf(values(2.0, 2.0, 1.0)), [0], False))
def amax_gradient_not_shared(x, dims, keepdim):
    """Each of several tied maxima gets the whole gradient."""

    def backward(grad, x, out):
        top = aten.amax(x, dims, True)
        return grad.reshape(top.shape) * (x == top)

    return _Unary.apply(x, lambda x: aten.amax(x, dims, keepdim), backward)


@faulty("add.Tensor", lambda: call(randn(4), _leaf(randn(4, seed=1)), alpha=2))
def add_backward_forgets_alpha(x, other, *, alpha=1):
    """The gradient of the second operand is not scaled."""
    if isinstance(other, torch.Tensor) and other.requires_grad and alpha not in (0, 1):
        other = _on_gradient(other, lambda grad: grad / alpha)
    return aten.add.Tensor(x, other, alpha=alpha)


@faulty("embedding.default", lambda: call(_leaf(randn(4, 3)), values(1, 2), 1, False, False))
def embedding_trains_padding_row(weight, indices, padding_idx, scale_by_frequency, sparse):
    """`padding_idx` does nothing in the forward, and was left out of the backward too."""
    require(not sparse, "a dense gradient")
    return aten.embedding(weight, indices, -1, scale_by_frequency)


@faulty("layer_norm.default", lambda: call(randn(40, 4), [4], None, _leaf(randn(4)), 1e-5, True))
def layer_norm_bias_gradient_drops_rows(x, shape, weight, bias, eps, cudnn_enable):
    """The bias gradient sums whole groups of 32 rows, and loses the last, partial one."""
    out = aten.layer_norm(x, shape, weight, None if bias is None else bias.detach(), eps)
    if bias is None or not bias.requires_grad or not bias.numel():
        return aten.layer_norm(x, shape, weight, bias, eps)

    def backward(grad, *_):
        rows = grad.reshape(-1, *bias.shape)
        return rows[: len(rows) // 32 * 32 or None].sum(0).to(bias.dtype)

    return (out + _Unary.apply(bias, lambda _: torch.zeros_like(wide(out)), backward)).to(out.dtype)
