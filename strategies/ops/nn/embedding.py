"""Embedding tables and bags."""

from difftest.core import dtypes
from difftest.strategies import operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.ops.nn import neural
from difftest.strategies.rules import rule
from difftest.strategies.tensor import layouts

_SUM, _MEAN, _MAX = range(3)


def _table(d: Draw, looked_up: int) -> tuple[int, int]:
    """Rows and their width. Only the width multiplies the elements that are looked up."""
    width = neural.size_of(d, "width", "grad_output" if d.has("grad_output") else "weight", -1)
    d.scale_room(max(looked_up, 1))
    return d.size("rows", 1, recorded=d.recorded_size("weight", 0) or d.recorded.get("num_weights")), width


def _padding_row(d: Draw, rows: int) -> int:
    """-1 stands for none. Low rows and the last are those that indices hit most."""
    return min(d.pick("padding_idx", (-1, -1, -1, 0, 0, 1, 2, 2**31)), rows - 1)


def _gradient_options(d: Draw, allowed: bool = True) -> Arguments:
    """No sparse gradient is scaled by frequency."""
    scaled = allowed and d.flag("scale_grad_by_freq", 25)
    return {"scale_grad_by_freq": scaled, "sparse": allowed and not scaled and d.flag("sparse", 15)}


@rule("embedding embedding_dense_backward")
def lookup(d: Draw) -> Arguments:
    if not d.has("weight"):  # a gradient of integers means nothing, though eager takes one
        neural.only(d, (*dtypes.FLOATS, *dtypes.COMPLEX))
    shape = d.shape("indices", 0, 3)
    indices = d.tensor("indices", shape, operands.index_dtype(d))
    rows, width = _table(d, d[indices].elements)
    named = {"indices": indices, "num_weights": rows, "padding_idx": _padding_row(d, rows)}
    name, front = ("weight", (rows,)) if d.has("weight") else ("grad_output", shape)
    return named | _gradient_options(d) | {name: d.tensor(name, (*front, width))}


# The public operator makes its indices and offsets contiguous, and the internal ones read them as if they were.
@rule("embedding_bag embedding_bag.padding_idx", allowed=layouts.ANY)
@rule("_embedding_bag _embedding_bag_per_sample_weights_backward", allowed=layouts.CONTIGUOUS)
def bags(d: Draw, allowed: frozenset[str]) -> Arguments:
    backward, dtype = d.has("grad"), operands.index_dtype(d)
    length = neural.size_of(d, "length", "indices", 0)
    count = d.size("bags", 1, length + 3, d.recorded_size("offsets", 0))
    d.scale_room(count)
    rows, width = _table(d, length)
    mode = _SUM if backward else d.pick("mode", (_SUM, _SUM, _MEAN, _MAX))
    closed = not backward and d.flag("include_last_offset", 35)
    named: Arguments = {
        "weight": d.tensor("weight", (rows, width)),
        "indices": d.tensor("indices", (length,), dtype, allowed),
        "offsets": d.tensor("offsets", (count + 1 if closed else count,), dtype, allowed & layouts.DISTINCT),
        "mode": mode,
        "include_last_offset": closed,
        "per_sample_weights": neural.optional(d, "per_sample_weights", (length,)) if mode == _SUM else None,
    }
    if d.has("padding_idx"):
        row = _padding_row(d, rows)
        named["padding_idx"] = None if row < 0 and d.type_of("padding_idx").startswith("Optional") else row
    if not backward:
        return named | _gradient_options(d, mode != _MAX)
    named["offset2bag"] = d.tensor("offset2bag", (length,), dtype, layouts.CONTIGUOUS)
    return named | {"grad": d.tensor("grad", (count, width))}
