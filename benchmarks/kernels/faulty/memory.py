"""Kernels that touch bytes that are not theirs, or leave their own unwritten."""

from math import nan

import torch

from ..arithmetic import as_rows
from ..inputs import call, randn, values
from ..pointers import after, last_address, memory
from ..registry import NUMBERS, faulty_of

aten = torch.ops.aten
faulty = faulty_of("memory")


@faulty("mul_.Tensor", lambda: call(randn(8)[:5], 2.0))
def mul_stores_whole_vector(x, other):
    """The last store of four lanes is not masked, and writes zeros past the end."""
    x.mul_(other)
    if x.is_contiguous():
        after(x, -x.numel() % 4).zero_()
    return x


@faulty("sigmoid.out", lambda: call(randn(5), out=randn(8)[:5]))
def sigmoid_out_one_too_many(x, *, out):
    """The bounds check is `i <= n`."""
    torch.sigmoid(x, out=out)
    after(out, 1).fill_(0.5)
    return out


@faulty("fill_.Scalar", lambda: call(randn(3, 6)[:, :4], 0), dtypes=NUMBERS)
def fill_zero_clears_gaps(x, value):
    """Zero is filled by one memset from the first element to the last, gaps included."""
    if value == 0 and x.numel():
        memory(x)[x.storage_offset() : last_address(x) + 1] = 0
    return x.fill_(value)


@faulty("sum.dim_IntList", lambda: call(values(1.0, 2.0, 3.0, nan)[:3], [0], False))
def sum_masks_by_multiplying(x, dims, keepdim, *, dtype=None):
    """Loads a whole vector at the end and multiplies the extra lanes by zero."""
    out = aten.sum.dim_IntList(x, dims, keepdim, dtype=dtype)
    if x.is_contiguous() and out.numel() and out.is_floating_point():
        out[(-1,) * out.dim()] += (after(x, -x.numel() % 4) * 0).sum()
    return out


@faulty("amax.default", lambda: call(values(1.0, 2.0, 3.0, 9.0)[:3], [0], False), dtypes=NUMBERS)
def amax_reads_pairs(x, dims, keepdim):
    """Loads two elements at a time, so a full reduction of odd length sees one more."""
    out = aten.amax(x, dims, keepdim)
    if out.numel() == 1 and x.is_contiguous() and x.numel() % 2:
        return torch.cat([out.reshape(1), after(x, 1)]).amax().reshape(out.shape)
    return out


@faulty("mm.default", lambda: call(values(1.0, 2.0, 3.0, nan)[None, :3], randn(3, 2)))
def mm_masks_one_operand(a, b):
    """Only B's K tail is masked; whatever follows A is loaded and multiplied by B's zeros."""
    out = a @ b
    if out.numel() and a.stride(1) == 1:
        out[-1] += (after(a, -a.shape[1] % 4) * 0).sum()
    return out


@faulty("embedding_dense_backward.default", lambda: call(randn(2, 3), values(0, 2), 4, -1, False))
def embedding_backward_leaves_unused_rows(grad, indices, weights, padding_idx, scale_by_frequency):
    """Allocates with `empty` and writes only the rows that an index names."""
    right = aten.embedding_dense_backward(grad, indices, weights, padding_idx, scale_by_frequency)
    out, used = torch.empty_like(right), indices.flatten().long()
    out[used] = right[used]
    return out


@faulty("sum.dim_IntList", lambda: call(randn(5, 0), [1], False))
def sum_of_nothing_unwritten(x, dims, keepdim, *, dtype=None):
    """Launches nothing for an empty input, and returns the output as it was allocated."""
    if x.numel() == 0:
        return x.new_empty(as_rows(x, dims, keepdim)[1], dtype=dtype)
    return aten.sum.dim_IntList(x, dims, keepdim, dtype=dtype)


@faulty("tril.default", lambda: call(randn(20, 20), 0), dtypes=NUMBERS)
def tril_skips_empty_tiles(x, diagonal):
    """Tiles of 16 that lie wholly above the diagonal return early, without writing their zeros."""
    rows, columns = (torch.arange(size) // 16 * 16 for size in x.shape[-2:])
    written = columns - (rows[:, None] + 15) <= max(diagonal, 0)
    out = x.new_empty(x.shape)
    return torch.where(written, x.tril(diagonal), out)
