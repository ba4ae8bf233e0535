"""Scattered sums in another order, and copies made another way."""

import functools

import torch

from ..arithmetic import wide
from ..registry import REALS, honest_of, require

honest = honest_of("indexing")


@honest("index_add.default")
def index_add_backwards(x, dim, index, source, *, alpha=1):
    """Gathers the updates last to first in float32, and adds the input at the end."""
    require(x.dim() and source.dim() == x.dim(), "tensors with dimensions")
    updates = (wide(source) * alpha).movedim(dim, 0).flip(0)
    totals = updates.new_zeros(x.movedim(dim, 0).shape)
    totals.index_put_([index.reshape(-1).flip(0)], updates, accumulate=True)
    return (wide(x) + totals.movedim(0, dim)).to(x.dtype)


@honest("embedding_dense_backward.default")
def embedding_backward_float32(grad, indices, weights, padding_idx, scale_by_frequency):
    """Accumulates backwards in float32, and divides by the frequency once."""
    indices = indices.reshape(-1).long().flip(0)
    rows = wide(grad).reshape(len(indices), grad.shape[-1]).flip(0)
    kept = indices != padding_idx
    out = rows.new_zeros(weights, rows.shape[1]).index_add_(0, indices[kept], rows[kept])
    if scale_by_frequency:
        out /= indices.bincount(minlength=weights).clamp(min=1)[:, None]
    return out.to(grad.dtype)


@honest("cat.default", dtypes=REALS)
def cat_into_padded_buffer(tensors, dim):
    """Copies into a buffer whose rows have slack, so the output is not dense."""
    dtype = functools.reduce(torch.promote_types, [t.dtype for t in tensors])
    # An empty vector may stand beside tensors of any shape.
    parts = [t.movedim(dim, -1) for t in tensors if t.shape != (0,)]
    require(parts, "a tensor that fixes the shape")
    sizes = [part.shape[-1] for part in parts]
    out = torch.zeros(*parts[0].shape[:-1], sum(sizes) + 3, dtype=dtype)[..., :-3]
    for place, part in zip(out.split(sizes, -1), parts, strict=True):
        place.copy_(part)
    return out.movedim(-1, dim)
