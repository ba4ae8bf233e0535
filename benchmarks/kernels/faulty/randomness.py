"""Kernels whose random numbers have the wrong scale or distribution."""

import torch

from ..arithmetic import wide
from ..inputs import call
from ..registry import faulty_of

aten = torch.ops.aten
faulty = faulty_of("random")

_MANY = 200_000  # enough draws for a witness to show a small bias


@faulty("dropout.default", lambda: call(torch.ones(_MANY), 0.3, True))
def dropout_scales_by_one_plus_p(x, p, train):
    """Scales by 1 + p, which is near 1 / (1 - p) only for small p."""
    if not train or p in (0, 1):
        return aten.dropout(x, p, train)
    return (wide(x) * torch.empty_like(x).bernoulli_(1 - p) * (1 + p)).to(x.dtype)


@faulty("native_dropout.default", lambda: call(torch.ones(_MANY), 0.3, True))
def dropout_same_mask_in_each_block(x, p, train):
    """The generator's offset leaves out the block's index, so the mask repeats every 128 elements."""
    if train is False or p in (0, 1) or x.numel() <= 128:
        return aten.native_dropout(x, p, train)
    mask = (torch.rand(128) >= p)[torch.arange(x.numel()) % 128].reshape(x.shape)
    return (wide(x) * mask / (1 - p)).to(x.dtype), mask


@faulty("bernoulli_.float", lambda: call(torch.ones(_MANY), 0.1))
def bernoulli_four_random_bits(x, p, *, generator=None):
    """Spends four random bits an element, which rounds p up to a sixteenth."""
    return x.copy_(torch.randint(16, x.shape, generator=generator) < 16 * p)


@faulty("normal_.default", lambda: call(torch.ones(_MANY), 0.0, 2.0))
def normal_takes_std_for_variance(x, mean, std, *, generator=None):
    """Scales by the root of `std`."""
    return x.normal_(mean, std**0.5, generator=generator)


@faulty("uniform_.default", lambda: call(torch.ones(_MANY), 1.0, 3.0))
def uniform_scales_by_upper_end(x, low, high, *, generator=None):
    """Computes `low + u * high`, which is right when `low` is zero."""
    return x.copy_(low + torch.empty_like(x).uniform_(generator=generator) * high)


@faulty("randn_like.default", lambda: call(torch.ones(_MANY)))
def randn_clips_tails(x, **options):
    """Is the truncated normal of weight initialisers, cut at two deviations."""
    return aten.randn_like(x, **options).clamp(-2, 2)
