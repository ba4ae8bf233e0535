"""What launchers share: tile arithmetic, argument checks and a cache that outlives a call."""

import math

import torch
import torch.nn.functional as F

from ..registry import require

_LARGEST = 1e12  # a product of three such numbers still fits in float32
_ENTRIES = 256
_cache = {}


def reset() -> None:
    """Start as a new process would."""
    _cache.clear()


def remember(key, make):
    if key not in _cache:
        if len(_cache) == _ENTRIES:
            _cache.pop(next(iter(_cache)))
        _cache[key] = make()
    return _cache[key]


def cdiv(n, block):
    return -(-n // block)


def next_power_of_2(n):
    return 1 << max(n - 1, 0).bit_length()


def block_for(n, limit):
    return min(next_power_of_2(n), limit)


def tiles(x, block, other=0.0):
    """The last dimension as (tiles, block). Masked lanes load `other`."""
    count = cdiv(x.shape[-1], block)
    return F.pad(x, (0, count * block - x.shape[-1]), value=other).reshape(*x.shape[:-1], count, block)


def rows_of(x):
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def finite_max(peak):
    """A running maximum that can be subtracted even while everything seen is masked."""
    return peak.masked_fill(peak == -math.inf, 0)


def require_floats(*tensors):
    require(all(t.is_floating_point() for t in tensors), "floating-point operands")


def require_bounded(*tensors):
    """Decline finite values so large that the order of the arithmetic decides what overflows."""
    require_floats(*tensors)
    for t in tensors:
        require(not (t.detach().nan_to_num(0, 0, 0).abs() > _LARGEST).any(), "values far from overflow")


def require_finite(*tensors):
    """For kernels that skip or rescale terms, and so would spread a NaN otherwise than the reference."""
    require_bounded(*tensors)
    require(all(t.isfinite().all() for t in tensors), "finite values")


def require_indices(indices, size):
    require(indices.dtype in (torch.int32, torch.int64), "int32 or int64 indices")
    require(((indices >= 0) & (indices < size)).all(), "indices in range")
