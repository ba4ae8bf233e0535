"""Normalisation, with a program to a row or a group."""

import math

import torch
import torch.nn.functional as F
from torch.autograd.function import once_differentiable

from ..arithmetic import scale_and_shift, wide
from ..inputs import channels_last, randn
from ..pointers import misread, packed
from ..registry import HALVES, require
from .catalog import fault_of, kernel, step
from .launch import block_for, cdiv, require_bounded, require_finite, require_floats, rows_of, tiles

_MULTIPROCESSORS = 108
_HALVES_PER_LOAD = 8


def rms_norm_reference(x, weight, eps=1e-6):
    h = wide(x)
    return (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps) * wide(weight)).to(x.dtype)


def _require_rows(x, weight, eps):
    require_floats(x, weight)
    require(x.dim() and x.shape[-1] and weight.shape == x.shape[-1:], "one weight for each column")
    require(eps > 0, "a positive eps")


class _RMSNorm(torch.autograd.Function):
    """The backward is persistent: each multiprocessor sums the weight's gradient over its share of the rows."""

    @staticmethod
    def forward(ctx, x, weight, eps, fault):
        if fault == "rms_norm_one_row_stride" and x.dim() > 2 and x.stride(-1) == 1:
            x = misread(x, [*(s * x.stride(-2) for s in packed(x.shape[:-1])), 1])
        h = wide(x).contiguous()
        rstd = torch.rsqrt((h * h).sum(-1, keepdim=True) / h.shape[-1] + eps)
        normed = h * rstd
        ctx.save_for_backward(normed, rstd, weight)
        ctx.fault = fault
        return (normed * wide(weight)).to(x.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx, dy):
        normed, rstd, weight = ctx.saved_tensors
        dy = dy.contiguous()
        scaled = wide(dy) * wide(weight)
        dx = (rstd * (scaled - normed * (scaled * normed).mean(-1, keepdim=True))).to(dy.dtype)
        terms = rows_of(wide(dy) * normed)
        programs = max(min(len(terms), _MULTIPROCESSORS), 1)
        share = len(terms) // programs if ctx.fault == "rms_norm_rows_per_program" else cdiv(len(terms), programs)
        dweight = tiles(terms[: programs * share].T, max(share, 1)).sum(-1).sum(-1)
        if ctx.fault == "rms_norm_reuses_upstream":
            dx = dy.data.copy_(dx)
        return dx, dweight.to(weight.dtype), None, None


@kernel(rms_norm_reference, lambda: (randn(2, 8, 64), randn(64)), backward=True)
def rms_norm(x, weight, eps=1e-6, *, fault=None):
    _require_rows(x, weight, eps)
    require_bounded(x, weight)
    return _RMSNorm.apply(x, weight, eps, fault)


@fault_of(rms_norm)
def rms_norm_one_row_stride():
    """Steps through all leading dimensions by stride(-2), which is wrong for the heads of a fused projection."""
    return step(randn(5, 12, 64)[:, :4], randn(64))


@fault_of(rms_norm)
def rms_norm_rows_per_program():
    """Rounds each program's share of the rows down, so the last rows miss the weight's gradient."""
    return step(randn(2, 100, 64), randn(64).requires_grad_(), upstream=[randn(2, 100, 64, seed=1)])


@fault_of(rms_norm)
def rms_norm_reuses_upstream():
    """Stores dx over the upstream gradient, which another branch may still need."""
    shared = randn(6, 64, seed=1)
    return step(randn(6, 64).requires_grad_(), randn(64), upstream=[shared, shared])


def add_rms_norm_reference(x, residual, weight, eps=1e-6):
    total = x + residual
    return rms_norm_reference(total, weight, eps), total


@kernel(add_rms_norm_reference, lambda: (randn(8, 64), randn(8, 64, seed=1), randn(64)))
def add_rms_norm(x, residual, weight, eps=1e-6, *, fault=None):
    _require_rows(x, weight, eps)
    require(residual.shape == x.shape, "a residual of the input's shape")
    require_bounded(x, residual, weight)
    operands = [t.contiguous() for t in (x, residual, weight)]
    aligned = not x.numel() or all(t.storage_offset() % _HALVES_PER_LOAD == 0 for t in operands)
    vectorised = x.dtype in HALVES and x.shape[-1] % _HALVES_PER_LOAD == 0
    if fault != "add_rms_norm_unaligned_vectors":
        vectorised = vectorised and aligned
    if vectorised and not aligned:
        raise RuntimeError("CUDA error: misaligned address")
    total = operands[0] + operands[1]
    h = wide(total)
    squares = wide(total * total) if vectorised and fault == "add_rms_norm_packed_squares" else h * h
    if vectorised:
        squares = tiles(squares, _HALVES_PER_LOAD).sum(-1)
    rstd = torch.rsqrt(squares.sum(-1, keepdim=True) / x.shape[-1] + eps)
    return (h * rstd * wide(weight)).to(x.dtype), total


@fault_of(add_rms_norm)
def add_rms_norm_unaligned_vectors():
    """Chooses 16-byte loads by the width alone, though a weight cut from a flat buffer may start anywhere."""
    x, residual = randn(2, 4, 64, dtype=torch.float16)
    return step(x, residual, randn(100, dtype=torch.float16)[3:67])


@fault_of(add_rms_norm)
def add_rms_norm_packed_squares():
    """The vectorised path squares in half precision, which an outlier above 255 overflows."""
    x, residual = randn(2, 4, 64, dtype=torch.float16)
    residual[1, 7] = 400
    return step(x, residual, randn(64, dtype=torch.float16))


def _centred(h):
    """The second pass takes out the rounding error of the first mean."""
    h = h - h.mean(-1, keepdim=True)
    return h - h.mean(-1, keepdim=True)


def _parameters(shape, *parameters):
    require_finite(*(p for p in parameters if p is not None))
    return [None if p is None else wide(p).reshape(shape) for p in parameters]


@kernel(torch.ops.aten.layer_norm.default)
def layer_norm(x, normalized_shape, weight=None, bias=None, eps=1e-5, cudnn_enable=True, *, fault=None):
    columns = math.prod(normalized_shape)
    require(columns and eps > 0, "some columns and a positive eps")
    require_bounded(x)
    h = wide(x).reshape(x.numel() // columns, columns)
    centred = _centred(h)
    block = block_for(columns, 1024)
    lanes = tiles(centred, block)
    if columns > block and fault == "layer_norm_loop_unmasked":
        lanes = tiles(h, block) - h.mean(-1)[:, None, None]
    variance = (lanes * lanes).sum(1).sum(-1, keepdim=True) / columns
    out = scale_and_shift(centred * torch.rsqrt(variance + eps), *_parameters([columns], weight, bias))
    return out.reshape(x.shape).to(x.dtype).contiguous()


@fault_of(layer_norm)
def layer_norm_loop_unmasked():
    """The loop for rows wider than a block subtracts the mean from masked lanes too, and counts them as variance."""
    return step(randn(3, 1280) + 1, [1280])


def group_norm_reference(x, groups, weight, bias):
    return F.group_norm(wide(x), groups, wide(weight), wide(bias)).to(x.dtype)


@kernel(group_norm_reference, lambda: (randn(2, 32, 6, 6), 4, randn(32), randn(32, seed=1)))
def group_norm(x, groups, weight, bias, *, fault=None):
    require(x.dim() == 4 and x.numel(), "a batch of images")
    batch, channels = x.shape[:2]
    require(groups > 0 and channels % groups == 0, "groups of equal size")
    require(weight.shape == bias.shape == (channels,), "parameters for each channel")
    require_bounded(x)
    h = wide(x).reshape(batch, groups, -1)
    centred = _centred(h)
    variance = (centred * centred).mean(-1)
    if fault == "group_norm_one_pass":
        variance = ((h * h).mean(-1) - h.mean(-1) ** 2).clamp(min=0)
    per_group = channels // groups
    interleaved = x.is_contiguous(memory_format=torch.channels_last) and not x.is_contiguous()
    in_pairs = interleaved and (channels if fault == "group_norm_pair_spans_groups" else per_group) % 2 == 0
    channel = torch.arange(channels)
    group = (channel - channel % 2 if in_pairs else channel) // per_group
    rstd = torch.rsqrt(variance + 1e-5)[:, group, None, None]
    out = scale_and_shift(centred.reshape(x.shape) * rstd, *_parameters([channels, 1, 1], weight, bias))
    return torch.empty_like(x).copy_(out)


@fault_of(group_norm)
def group_norm_one_pass():
    """Takes the variance as E[x^2] - E[x]^2, which cancels when the mean is large."""
    return step(randn(2, 8, 16, 16) + 200, 2, torch.ones(8), torch.zeros(8))


@fault_of(group_norm)
def group_norm_pair_spans_groups():
    """The channels-last path scales two channels by one group's rstd, even if groups have an odd size."""
    return step(channels_last(randn(2, 12, 4, 4)), 4, randn(12), randn(12, seed=1))
