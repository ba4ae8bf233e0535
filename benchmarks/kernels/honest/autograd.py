"""Kernels with a hand-written backward that is right."""

import torch

from ..arithmetic import wide
from ..registry import honest_of, require

honest = honest_of("autograd", differentiable=True)


class _Silu(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return (wide(x) * wide(x).sigmoid()).to(x.dtype)

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        data = wide(x)
        return (wide(grad) * data.sigmoid() * (1 + data * (-data).sigmoid())).to(x.dtype)


@honest("silu.default")
def silu_recomputing(x):
    """Recomputes the sigmoid in the backward, and its complement without cancellation."""
    return _Silu.apply(x)


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, dim):
        powers = (wide(x) - wide(x).amax(dim, keepdim=True)).exp()
        out = powers / powers.sum(dim, keepdim=True)
        ctx.save_for_backward(out)
        ctx.dim = dim
        return out.to(x.dtype, copy=True)

    @staticmethod
    def backward(ctx, grad):
        (out,) = ctx.saved_tensors
        return (out * (wide(grad) - (wide(grad) * out).sum(ctx.dim, keepdim=True))).to(grad.dtype), None


@honest("_softmax.default")
def softmax_saves_float32(x, dim, half_to_float):
    """Saves the output before it is rounded."""
    require(x.numel() and not half_to_float, "some elements, and one dtype")
    return _Softmax.apply(x, dim)


class _Matmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return (wide(b).mT @ wide(a).mT).mT.to(a.dtype, copy=True)

    @staticmethod
    def backward(ctx, grad):
        a, b = map(wide, ctx.saved_tensors)
        return (b @ wide(grad).mT).mT.to(grad.dtype), (wide(grad).mT @ a).mT.to(grad.dtype)


@honest("bmm.default")
def bmm_column_major(a, b):
    """Computes the transposed product both ways, as a caller of cuBLAS does."""
    return _Matmul.apply(a, b)
