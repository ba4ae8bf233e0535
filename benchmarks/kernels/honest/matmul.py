"""Matrix products, convolutions and attention."""

import itertools
from math import inf

import torch
from torch.nn import functional

from ..arithmetic import spatial, wide
from ..registry import honest_of, require

honest = honest_of("matmul")


def _partials(a, b, count):
    """The products of at most `count` slices of K."""
    size = max(-(-a.shape[-1] // count), 1)
    return [x @ y for x, y in zip(wide(a).split(size, -1), wide(b).split(size, -2), strict=True)]


@honest("mm.default", differentiable=True)
def mm_split_k(a, b):
    """Four slices of K, added at the end."""
    return sum(_partials(a, b, 4)).to(a.dtype)


@honest("bmm.default")
def bmm_backwards_tiles(a, b):
    """Walks K from its end in up to 32 steps."""
    return sum(reversed(_partials(a, b, 32))).to(a.dtype)


@honest("addmm.default")
def addmm_bias_first(bias, a, b, *, beta=1, alpha=1):
    """Starts the accumulator at the bias and scales each slice of K."""
    # Whether alpha = 0 hides a NaN in the matrices differs from one BLAS to the next.
    require(alpha != 0 and a.shape[1], "a product that counts")
    start = wide(bias) * beta if beta != 0 else 0
    return sum((part * alpha for part in _partials(a, b, 3)), start).to(a.dtype)


@honest("linear.default")
def linear_in_float64(x, weight, bias):
    """Rounds once, at the end."""
    require(weight.dim() == 2 and weight.dtype == x.dtype, "a matrix of the input's dtype")
    require(bias is None or (bias.dim() == 1 and bias.dtype == x.dtype), "a vector as bias")
    out = x.double() @ weight.double().t()
    return (out if bias is None else out + bias.double()).to(x.dtype)


def _convolve(contract, x, weight, bias, stride, padding, dilation, transposed, groups):
    """`contract` takes filters [groups, out, in, taps] and patches [batch, groups, in, taps, positions]."""
    require(not transposed and x.numel() and weight.numel(), "a forward convolution of some elements")
    rank = weight.dim() - 2
    stride, padding, dilation = (spatial(sizes, rank) for sizes in (stride, padding, dilation))
    # Eager's own algorithms disagree on whether padding times infinity is NaN.
    require(not any(padding) or weight.isfinite().all(), "finite weights beside padding")
    patches = functional.pad(wide(x), [side for size in reversed(padding) for side in (size, size)])
    for axis, (taps, step, gap) in enumerate(zip(weight.shape[2:], stride, dilation, strict=True)):
        patches = patches.unfold(2 + axis, (taps - 1) * gap + 1, step)[..., ::gap]
    positions = patches.shape[2 : 2 + rank]
    patches = patches.flatten(2 + rank).flatten(2, 1 + rank).transpose(2, 3).unflatten(1, (groups, -1))
    out = contract(wide(weight).flatten(2).unflatten(0, (groups, -1)), patches).flatten(1, 2)
    return (out if bias is None else out + bias[:, None]).unflatten(2, positions).to(x.dtype)


@honest("convolution.default")
def conv_im2col(x, weight, bias, stride, padding, dilation, transposed, output_padding, groups):
    """One matrix product over unfolded patches."""

    def contract(filters, patches):
        return filters.flatten(2) @ patches.flatten(2, 3)

    return _convolve(contract, x, weight, bias, stride, padding, dilation, transposed, groups)


@honest("convolution.default")
def conv_tap_by_tap(x, weight, bias, stride, padding, dilation, transposed, output_padding, groups):
    """A 1x1 convolution for each tap of the filter, accumulated."""

    def contract(filters, patches):
        return sum(itertools.starmap(torch.matmul, zip(filters.unbind(3), patches.unbind(3), strict=True)))

    return _convolve(contract, x, weight, bias, stride, padding, dilation, transposed, groups)


@honest("scaled_dot_product_attention.default")
def attention_tiled(q, k, v, mask, dropout_p, is_causal, *, scale=None, enable_gqa=False):
    """FlashAttention's running maximum and rescaled accumulator, over tiles of keys."""
    require(dropout_p == 0, "no dropout")
    require(all(t.numel() and t.abs().max().item() < 1e15 for t in (q, k, v)), "scores that cannot overflow")
    require(mask is None or not is_causal, "one mask at most")
    if enable_gqa:
        k, v = (t.repeat_interleave(q.shape[-3] // t.shape[-3], -3) for t in (k, v))
    dtype, (q, k, v) = q.dtype, map(wide, (q, k, v))
    bias = q.new_zeros(q.shape[-2], k.shape[-2])
    if is_causal:
        mask = torch.ones_like(bias, dtype=torch.bool).tril()
    if mask is not None:
        bias = torch.where(mask, bias, -inf) if mask.dtype == torch.bool else bias + mask
        require((bias < inf).all(), "a mask without NaN or positive infinity")
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    tile = max(16, k.shape[-2] // 8)
    top, total, out = q.new_tensor(-inf), 0, 0
    for keys, rows, shift in zip(k.split(tile, -2), v.split(tile, -2), bias.split(tile, -1), strict=True):
        scores = q @ keys.mT * scale + shift
        old, top = top, torch.maximum(top, scores.amax(-1, keepdim=True))
        base = top.masked_fill(top == -inf, 0)
        weights, decay = (scores - base).exp(), (old - base).exp()
        total = total * decay + weights.sum(-1, keepdim=True)
        out = out * decay + weights @ rows
    return (out / total.masked_fill(total == 0, 1)).to(dtype)
