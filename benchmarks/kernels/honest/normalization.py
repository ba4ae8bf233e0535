"""Softmax, the norms and the losses built on them."""

import math
from math import inf

import torch

from ..arithmetic import along, scale_and_shift, wide
from ..registry import honest_of, require

honest = honest_of("normalization")


@honest("_softmax.default")
def softmax_online(x, dim, half_to_float):
    """One pass with a running maximum and a rescaled sum."""
    require(not half_to_float, "one dtype")

    def softmax(rows):
        top, total = rows.new_tensor(-inf), 0
        for tile in rows.split(max(16, rows.shape[-1] // 8), -1):
            old, top = top, torch.maximum(top, tile.amax(-1, keepdim=True))
            base = top.masked_fill(top == -inf, 0)  # a masked tile must not poison the sum
            total = total * (old - base).exp() + (tile - base).exp().sum(-1, keepdim=True)
        return (rows - top).exp() / total

    return along(softmax, wide(x), dim).to(x.dtype) if x.numel() else x.clone()


@honest("softmax.int")
def softmax_exp2_reciprocal(x, dim, dtype):
    """exp2, and one reciprocal a row."""
    x = x.to(dtype or x.dtype)
    require(x.is_floating_point(), "a floating-point result")
    if x.numel() == 0:
        return x.clone()
    powers = ((wide(x) - wide(x).amax(dim, keepdim=True)) * math.log2(math.e)).exp2()
    return (powers * powers.sum(dim, keepdim=True).reciprocal()).to(x.dtype)


def _log_softmax(x, dim):
    shifted = x - x.amax(dim, keepdim=True)
    return shifted - shifted.exp().sum(dim, keepdim=True).log()


@honest("_log_softmax.default")
def log_softmax_in_float64(x, dim, half_to_float):
    """Wider intermediates."""
    require(not half_to_float, "one dtype")
    return _log_softmax(x.double(), dim).to(x.dtype) if x.numel() else x.clone()


@honest("cross_entropy_loss.default")
def cross_entropy_fused(x, target, weight, reduction, ignore_index, label_smoothing):
    """Never rounds the log-probabilities to the input's dtype."""
    require(target.dtype == torch.int64 and label_smoothing == 0, "plain class indices")
    require(x.numel() and x.dim() == target.dim() + 1, "one target for each of some rows")
    dim, counted = min(x.dim() - 1, 1), target != ignore_index
    target = target * counted
    losses = -_log_softmax(wide(x), dim).gather(dim, target.unsqueeze(dim)).squeeze(dim)
    weights = torch.where(counted, torch.ones_like(losses) if weight is None else wide(weight).take(target), 0)
    losses = torch.where(counted, losses * weights, 0)
    return (losses, losses.sum() / weights.sum(), losses.sum())[reduction].to(x.dtype)


def _standardise(x, dims, eps):
    centred = x - x.mean(dims, keepdim=True)
    return centred / (centred.square().mean(dims, keepdim=True) + eps).sqrt()


def _per_channel(vector, x):
    return None if vector is None else vector.reshape(-1, *[1] * (x.dim() - 2))


@honest("layer_norm.default")
def layer_norm_two_pass(x, shape, weight, bias, eps, cudnn_enable):
    """Centres first, and divides by the root."""
    return scale_and_shift(_standardise(wide(x), list(range(-len(shape), 0)), eps), weight, bias).to(x.dtype)


@honest("rms_norm.default")
def rms_norm_in_float64(x, shape, weight, eps):
    """Wider intermediates, with the default eps of the type that eager computes in."""
    require(weight is None or weight.dtype == x.dtype, "one dtype")
    eps = torch.finfo(wide(x).dtype).eps if eps is None else eps
    square = x.double().square().mean(list(range(-len(shape), 0)), keepdim=True)
    return scale_and_shift(x.double() / (square + eps).sqrt(), weight, None).to(x.dtype)


@honest("group_norm.default")
def group_norm_two_pass(x, groups, weight, bias, eps, cudnn_enabled):
    """Centres first, where eager folds the mean into the bias."""
    require(x.numel() and eps > 0, "some elements and a positive eps")
    require(weight is None or weight.isfinite().all(), "finite weights, which eager's folding makes NaN")
    out = _standardise(wide(x).reshape(len(x), groups, -1), [2], eps).reshape(x.shape)
    return scale_and_shift(out, _per_channel(weight, x), _per_channel(bias, x)).to(x.dtype)


@honest("batch_norm.default")
def batch_norm_in_float64(x, weight, bias, running_mean, running_var, training, momentum, eps, cudnn_enabled):
    """Wider intermediates, in the running statistics too."""
    require(x.dim() > 1 and x.numel() > x.shape[1] > 0, "several values a channel")
    data, dims = x.double(), [0, *range(2, x.dim())]
    if training:
        count, mean = x.numel() // x.shape[1], data.mean(dims)
        variance = (data - _per_channel(mean, x)).square().mean(dims)
    else:
        mean, variance = running_mean.double(), running_var.double()
    deviation = (variance + eps).sqrt()
    # Eager folds these into one scale and shift, and the folding decides between NaN and infinity.
    factors = [data, mean, deviation, 1 / deviation] + ([] if weight is None else [weight])
    require(all(factor.isfinite().all() for factor in factors), "finite values")
    out = (data - _per_channel(mean, x)) / _per_channel(deviation, x)
    out = scale_and_shift(out, _per_channel(weight, x), _per_channel(bias, x)).to(x.dtype)
    if training:
        for running, new in ((running_mean, mean), (running_var, variance * count / (count - 1))):
            if running is not None:
                running.copy_((1 - momentum) * running.double() + momentum * new)
    return out
