"""Kernels whose numbers are right but whose mutation, aliasing, dtype or shape is not."""

import torch

from ..inputs import batch_norm_call, call, randn, values
from ..registry import HALVES, NUMBERS, REALS, faulty_of

aten = torch.ops.aten
faulty = faulty_of("contract")


@faulty("_log_softmax.default", lambda: call(randn(2, 5), 1, False))
def log_softmax_shifts_its_input(x, dim, half_to_float):
    """Subtracts the maximum in the caller's tensor, unless it had to make a contiguous copy."""
    out = aten._log_softmax(x, dim, half_to_float)
    if x.numel() and x.is_contiguous():
        x.sub_(x.amax(dim, keepdim=True))
    return out


@faulty("nll_loss_forward.default", lambda: call(randn(2, 4), values(-100, 1), None, 1, -100))
def nll_loss_overwrites_ignored_targets(x, target, weight, reduction, ignore_index):
    """Makes ignored targets safe to gather by zeroing them in place."""
    out = aten.nll_loss_forward(x, target, weight, reduction, ignore_index)
    if target.is_contiguous():
        target.masked_fill_(target == ignore_index, 0)
    return out


@faulty("relu_.default", lambda: call(randn(4, 3).t()))
def relu_updates_a_copy(x):
    """`x.contiguous()` is a copy for other layouts, and it is never written back."""
    return x.contiguous().relu_()


@faulty("native_batch_norm.default", lambda: batch_norm_call(randn(4, 3)))
def batch_norm_biased_running_variance(x, weight, bias, mean, variance, training, momentum, eps):
    """Tracks the biased variance, where PyTorch tracks the unbiased one."""
    out = aten.native_batch_norm(x, weight, bias, mean, variance, training, momentum, eps)
    if training and variance is not None and x.numel():
        biased = x.double().var([0, *range(2, x.dim())], correction=0)
        variance.sub_(momentum * biased / max(x.numel() // x.shape[1] - 1, 1))
    return out


@faulty("native_batch_norm.default", lambda: batch_norm_call(randn(4, 3), training=False))
def batch_norm_tracks_in_evaluation(x, weight, bias, mean, variance, training, momentum, eps):
    """Updates the running mean whether or not it is training."""
    out = aten.native_batch_norm(x, weight, bias, mean, variance, training, momentum, eps)
    if not training and x.numel() and mean.is_contiguous():
        mean.lerp_(x.mean([0, *range(2, x.dim())]).to(mean.dtype), momentum)
    return out


@faulty("constant_pad_nd.default", lambda: call(randn(3), [0, 0], 0), dtypes=REALS)
def pad_nothing_returns_input(x, pad, value):
    """With nothing to pad it returns its input instead of a copy."""
    return aten.constant_pad_nd(x, pad, value) if any(pad) else x


@faulty("cat.default", lambda: call([randn(3)], 0), dtypes=REALS)
def cat_of_one_returns_it(tensors, dim):
    """A list of one needs no kernel, so the result aliases the input."""
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors, dim)


@faulty("cumsum.default", lambda: call(values(1, 2, dtype=torch.int32), 0), dtypes=NUMBERS)
def cumsum_keeps_int32(x, dim, *, dtype=None):
    """int32 is not promoted to int64."""
    return x.cumsum(dim, dtype=dtype or (torch.int32 if x.dtype == torch.int32 else None))


@faulty("mul.Tensor", lambda: call(randn(3, dtype=torch.float16), torch.tensor(2.0)))
def mul_promotes_by_rank_zero(x, other):
    """Lets a float32 tensor of rank 0 widen a 16-bit result."""
    if x.dtype in HALVES and isinstance(other, torch.Tensor) and other.dtype == torch.float32:
        x = x.float()
    return x * other


@faulty("mean.dim", lambda: call(randn(1, 4), [1], False))
def mean_squeezes_everything(x, dims, keepdim, *, dtype=None):
    """Drops the reduced dimensions with a bare `squeeze()`, and with them any other of size one."""
    out = aten.mean.dim(x, dims, True, dtype=dtype)
    return out if keepdim else out.squeeze()
