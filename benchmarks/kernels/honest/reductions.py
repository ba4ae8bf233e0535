"""Sums in every order, and what is built from them."""

import math

import numpy as np
import torch

from ..arithmetic import along, as_rows, wide
from ..registry import FLOATS, INTEGERS, honest_of, require

honest = honest_of("reduction")

_SHUFFLER = np.random.default_rng(0)


def _sequential(rows):
    """One accumulator of the rows' dtype. NumPy, because `torch.cumsum` would use a wider one."""
    if rows.shape[1] == 0:
        return rows.new_zeros(len(rows))
    with np.errstate(all="ignore"):
        return torch.from_numpy(np.add.accumulate(rows.detach().numpy(), 1))[:, -1].clone()


def _pairwise(rows):
    while rows.shape[1] > 1:
        half = rows.shape[1] // 2
        rows = torch.cat([rows[:, :half] + rows[:, half : 2 * half], rows[:, 2 * half :]], 1)
    return rows.sum(1, dtype=rows.dtype)  # of one element or of none


def _reduce(total, x, dims, keepdim, dtype):
    dtype = dtype or x.dtype
    require(dtype in FLOATS, "a floating-point result")
    rows, shape = as_rows(wide(x.to(dtype)), dims, keepdim)
    return total(rows).reshape(shape).to(dtype)


@honest("sum.dim_IntList")
def sum_sequential(x, dims, keepdim, *, dtype=None):
    """First to last."""
    return _reduce(_sequential, x, dims, keepdim, dtype)


@honest("sum.dim_IntList")
def sum_reversed(x, dims, keepdim, *, dtype=None):
    """Last to first."""
    return _reduce(lambda rows: _sequential(rows.flip(1)), x, dims, keepdim, dtype)


@honest("sum.dim_IntList", differentiable=True)
def sum_pairwise(x, dims, keepdim, *, dtype=None):
    """A tree, as in shared memory."""
    return _reduce(_pairwise, x, dims, keepdim, dtype)


@honest("sum.dim_IntList")
def sum_blocked(x, dims, keepdim, *, dtype=None):
    """Blocks of 32 in sequence, then their totals in sequence."""

    def total(rows):
        blocks = torch.nn.functional.pad(rows, (0, -rows.shape[1] % 32))
        partials = _sequential(blocks.reshape(-1, 32))
        return _sequential(partials.reshape(len(rows), blocks.shape[1] // 32))

    return _reduce(total, x, dims, keepdim, dtype)


@honest("sum.default")
def sum_shuffled(x, *, dtype=None):
    """Another order on every call, as with atomics."""
    order = torch.from_numpy(_SHUFFLER.permutation(x.numel()))
    return _reduce(lambda rows: _sequential(rows[:, order]), x, None, False, dtype)


@honest("sum.dim_IntList", dtypes=(*INTEGERS, torch.bool))
def sum_integers_pairwise(x, dims, keepdim, *, dtype=None):
    """A tree in int64."""
    require(dtype in (None, torch.int64), "an int64 result")
    rows, shape = as_rows(x.long(), dims, keepdim)
    return _pairwise(rows).reshape(shape)


@honest("mean.dim")
def mean_by_reciprocal(x, dims, keepdim, *, dtype=None):
    """A sequential sum times 1 / n."""
    # Eager's mean, unlike its sum, does not round the input to a narrower `dtype` first.
    require(dtype is None or torch.promote_types(x.dtype, dtype) == dtype, "a result as wide as the input")
    return _reduce(
        lambda rows: _sequential(rows) * rows.new_tensor(rows.shape[1]).reciprocal(), x, dims, keepdim, dtype
    )


@honest("cumsum.default")
def cumsum_by_doubling(x, dim, *, dtype=None):
    """The Hillis-Steele scan."""
    dtype = dtype or x.dtype
    require(dtype in FLOATS, "a floating-point result")

    def scan(rows):
        rows, step = rows.clone(), 1
        while step < rows.shape[-1]:
            rows[..., step:] = rows[..., step:] + rows[..., :-step]
            step *= 2
        return rows

    return along(scan, wide(x.to(dtype)), dim).to(dtype)


def _two_pass(rows):
    return _pairwise((rows - _pairwise(rows)[:, None] / rows.shape[1]).square())


def _welford(rows):
    """The sum of squared deviations, by merging partial results as the threads of a block do."""
    count, mean, spread = torch.ones_like(rows), rows, rows - rows
    while mean.shape[1] > 1:
        half = mean.shape[1] // 2
        parts = [half, half, mean.shape[1] % 2]
        (n, m, n_odd), (a, b, mean_odd), (s, t, spread_odd) = (v.split(parts, 1) for v in (count, mean, spread))
        delta, share = b - a, m / (n + m)
        count = torch.cat([n + m, n_odd], 1)
        mean = torch.cat([a + delta * share, mean_odd], 1)
        spread = torch.cat([s + t + delta * (delta * (n * share)), spread_odd], 1)
    return spread[:, 0]


def _variance(spread, x, dims, correction, keepdim):
    require(x.numel(), "some elements")
    rows, shape = as_rows(wide(x), dims, keepdim)
    freedom = rows.shape[1] - (1 if correction is None else correction)
    require(freedom > 0, "a degree of freedom")
    return (spread(rows) / freedom).reshape(shape).to(x.dtype)


@honest("var.correction")
def var_two_pass(x, dims, *, correction=None, keepdim=False):
    """The mean, then the squared deviations from it."""
    return _variance(_two_pass, x, dims, correction, keepdim)


@honest("var.correction")
def var_welford(x, dims, *, correction=None, keepdim=False):
    """Welford's update in its parallel form."""
    return _variance(_welford, x, dims, correction, keepdim)


@honest("linalg_vector_norm.default")
def norm_rescaled(x, order, dims, keepdim, *, dtype=None):
    """Divides by the largest magnitude first, so it stays finite where eager's squares overflow."""
    require(order == 2 and x.numel(), "a Euclidean norm of some elements")

    def norm(rows):
        top = rows.abs().amax(1, keepdim=True)
        scale = torch.where(top.isfinite() & (top > 0), top, 1)
        return _pairwise((rows / scale).square()).sqrt() * scale[:, 0]

    return _reduce(norm, x, dims, keepdim, dtype)


@honest("logsumexp.default")
def logsumexp_base_two(x, dims, keepdim):
    """Works with exp2 and log2."""
    require(x.numel() and dims, "some elements and explicit dimensions")

    def total(rows):
        top = rows.amax(1, keepdim=True).nan_to_num(0, 0, 0)
        return _pairwise(((rows - top) / math.log(2)).exp2()).log2() * math.log(2) + top[:, 0]

    return _reduce(total, x, dims, keepdim, None)
