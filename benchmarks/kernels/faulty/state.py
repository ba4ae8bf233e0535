"""Kernels whose result depends on an earlier call."""

import torch

from ..inputs import call, conv_call, randn
from ..registry import faulty_of

aten = torch.ops.aten
faulty = faulty_of("state")

_KEPT = 64  # entries; enough for any short sequence of calls, and a bound on memory in a long one
_cache = {}


def reset() -> None:
    """Forget every earlier call."""
    _cache.clear()


def _cached(key, make):
    if key not in _cache:
        if len(_cache) >= _KEPT:
            del _cache[next(iter(_cache))]
        _cache[key] = make()
    return _cache[key]


def _updated_weight():
    bias, x, weight = randn(3), randn(2, 4), randn(4, 3)
    yield from call(bias, x, weight)
    weight.add_(1)
    yield from call(bias, x, weight)


@faulty("addmm.default", _updated_weight)
def addmm_packs_weight_by_pointer(bias, a, b, *, beta=1, alpha=1):
    """Keeps a packed weight for each address, and misses an optimiser's update."""
    # Holding `b` stops another tensor from getting its address, so only an update goes unseen.
    _, weight = _cached(("packed", b.data_ptr(), b.shape, b.stride(), b.dtype), lambda: (b, b.clone()))
    return aten.addmm(bias, a, weight, beta=beta, alpha=alpha)


@faulty(
    "convolution.default",
    lambda: [conv_call(randn(1, 2, 5, 5), randn(2, 2, 3, 3, seed=i))[0] for i in (0, 1)],
)
def conv_caches_filter_by_shape(x, weight, *rest):
    """The transformed filter is stored in the plan, and plans are keyed by shapes."""
    return aten.convolution(x, _cached(("plan", x.shape, weight.shape, weight.dtype), weight.clone), *rest)


@faulty("leaky_relu.default", lambda: call(randn(9), 0.1) + call(randn(9), 0.3))
def leaky_relu_bakes_in_slope(x, slope):
    """The slope is a compile-time constant that is missing from the cache's key."""
    return aten.leaky_relu(x, _cached(("slope", x.dtype), lambda: slope))


@faulty("gelu.default", lambda: call(randn(6)) + call(randn(6, seed=1)))
def gelu_reuses_output_buffer(x, *, approximate="none"):
    """Returns the same buffer for each shape, so a call overwrites the result of the one before."""
    out = _cached(("output", x.shape, x.dtype), lambda: x.new_empty(x.shape))
    return out.copy_(aten.gelu(x, approximate=approximate))


@faulty("sum.default", lambda: call(randn(300)) * 2)
def sum_never_clears_workspace(x, *, dtype=None):
    """More than one block adds into a workspace that is zeroed only when it is allocated."""
    out = x.sum(dtype=dtype)
    if x.numel() <= 256:
        return out
    return _cached(("workspace", out.dtype), lambda: torch.zeros_like(out)).add_(out).clone()


@faulty("max.default", lambda: call(randn(40) + 10) + call(randn(40)))
def max_keeps_stale_partials(x):
    """The second pass of a long reduction also sees the maximum that the last call left."""
    if x.numel() <= 32:
        return x.max()
    partial = _cached(("partial", x.dtype), x.max)
    out = torch.maximum(x.max(), partial)
    partial.copy_(x.max())
    return out
