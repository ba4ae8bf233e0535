"""Pieces that many kernels share: accumulator types, and reductions seen as rows."""

import math

import torch


def wide(x):
    """In the type that a kernel computes in: float32, unless it is float64 already."""
    return x if x.dtype == torch.float64 else x.float()


def as_rows(x, dims, keepdim=False):
    """A matrix with one row for each output element, and the output's shape. No dims means all."""
    dims = [dims] if isinstance(dims, int) else dims
    reduced = sorted(dim % x.dim() for dim in dims) if dims and x.dim() else list(range(x.dim()))
    kept = [dim for dim in range(x.dim()) if dim not in reduced]
    shape = [1 if d in reduced else n for d, n in enumerate(x.shape) if keepdim or d in kept]
    length = math.prod(x.shape[dim] for dim in reduced)
    return x.permute(kept + reduced).reshape(math.prod(shape), length), shape


def along(function, x, dim):
    """Apply to `dim` a function that works on the last dimension."""
    if x.dim() == 0:
        return function(x[None])[0]
    return function(x.movedim(dim, -1)).movedim(-1, dim).contiguous()


def length(x, dim):
    return x.shape[dim] if x.dim() else 1


def spatial(sizes, rank=2):
    """One size stands for all spatial dimensions."""
    sizes = [sizes] if isinstance(sizes, int) else list(sizes)
    return sizes * rank if len(sizes) == 1 else sizes


def scale_and_shift(x, weight, bias):
    x = x if weight is None else x * weight
    return x if bias is None else x + bias
