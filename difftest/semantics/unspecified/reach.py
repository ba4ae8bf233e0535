"""Which results of one operator are affected by some of its operands' elements.

An excuse starts at the elements that have a reason for it. This module carries it through one entry of a tape.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from difftest.core import dtypes
from difftest.core.runtime.internals import OpOverload
from difftest.core.text import literals
from difftest.semantics import declarations
from difftest.semantics.matrices import structure
from difftest.semantics.properties import Family, Reach, Structure
from difftest.semantics.reference.replay import Replay, unless
from difftest.semantics.reference.tape import Entry, View

# The elements in question, for each operand that has any.
Marked = Mapping[View, torch.Tensor]
# One mask for each of `Entry.produces`.
Masks = list[torch.Tensor]

# Arguments that say where the data is, and are not data themselves.
_ADDRESSES = ("index", "indices", "target", "targets", "offsets", "offset2bag", "bag_size", "mask", "sorter", "lengths")


def of(replay: Replay, entry: Entry, marked: Marked) -> Masks:
    """The results that the marked elements can reach in any honest implementation."""
    tagged = isinstance(entry.op, OpOverload) and declarations.is_pointwise(str(entry.op))
    elementwise = (tagged or entry.family is Family.POINTWISE) and not entry.properties.gated
    return _by(_elements if elementwise else _RULES[entry.properties.reach], replay, entry, marked)


def in_eager(replay: Replay, entry: Entry, marked: Marked) -> Masks:
    """The results that eager's own kernel computes from the marked elements."""
    return _by(_lines if entry.properties.skips_nan else _traced, replay, entry, marked)


def _by(rule: Callable[[Replay, Entry, Marked], Masks], replay: Replay, entry: Entry, marked: Marked) -> Masks:
    marked = {view: mask for view, mask in marked.items() if mask.any()}
    if marked:
        with unless("the rule does not fit this call, so no result is known to be out of reach"):
            found = zip(rule(replay, entry, marked), entry.produces, strict=True)
            return [mask.expand(view.shape) for mask, view in found]
    return [torch.full(view.shape, bool(marked)) for view in entry.produces]


def everything(entry: Entry) -> Masks:
    return [torch.tensor(True) for _ in entry.produces]


def union(masks: Iterable[torch.Tensor]) -> torch.Tensor:
    return functools.reduce(torch.logical_or, masks, torch.tensor(False))


def along(mask: torch.Tensor, dims: Iterable[int]) -> torch.Tensor:
    """Whether any element along these dimensions is marked. They are kept, with a size of 1."""
    for dim in dims if mask.dim() else ():
        mask = mask.any(dim, keepdim=True)
    return mask


def _argument(entry: Entry, marked: Marked, name: str) -> torch.Tensor:
    view = entry.named.get(name)
    if not isinstance(view, View):
        return torch.tensor(False)
    return marked.get(view, torch.zeros(view.shape, dtype=torch.bool))


def _addresses(entry: Entry) -> list[View]:
    leaves = literals.leaves([entry.named.get(name) for name in _ADDRESSES])
    return [leaf for leaf in leaves if isinstance(leaf, View) and not dtypes.inexact(leaf.dtype)]


def _traced(replay: Replay, entry: Entry, marked: Marked) -> Masks:
    """Runs the operator with NaN in the marked elements, and with another number in case it drops NaNs."""
    addresses = _addresses(entry)
    if any(view in marked for view in addresses):
        return _misaddressed(replay, entry, marked)
    if (dtype := entry.kwargs.get("dtype")) is not None and not dtypes.inexact(dtype):
        entry = entry._replace(kwargs=entry.kwargs | {"dtype": None})
    if entry.named.get("alpha") == 0:  # a kernel may multiply by it, where eager skips the product
        entry = entry._replace(kwargs=entry.kwargs | {"alpha": 1})

    def run(fill: float) -> list[torch.Tensor]:
        def adjust(value: Any, view: View | None) -> Any:
            if view is None or view in addresses:
                return value
            value = (value if dtypes.inexact(value.dtype) else value.double()).nan_to_num(1.0, 1.0, 1.0)
            return value.masked_fill(marked[view], fill) if view in marked else value

        return replay.call(entry, adjust)

    plain, moved = run(0.25), run(0.75)
    dyed = moved
    with unless("the operator checks its values for NaN, as binary cross entropy does"):
        dyed = run(torch.nan)
    found = [(nan.isnan() | (a != b)) & ~a.isnan() for nan, a, b in zip(dyed, plain, moved, strict=True)]
    for place, result in enumerate(plain):
        if not dtypes.inexact(result.dtype):  # an index holds no NaN, so it is reached where its values are
            found[place] = found[0] if place and result.shape == plain[0].shape else torch.tensor(True)
    return found


def _misaddressed(replay: Replay, entry: Entry, marked: Marked) -> Masks:
    """The results that an index may change, if it could be any other."""
    addresses, first = _addresses(entry), entry.reads[0]
    if entry.properties.gathers and all(view.dtype is not torch.bool for view in addresses):

        def fetched(shift: bool) -> torch.Tensor:
            def adjust(value: Any, view: View | None) -> Any:
                if view is first:
                    places = torch.arange(value.numel(), dtype=torch.float64).view(value.shape)
                    return places.masked_fill(marked[view], torch.nan) if view in marked else places
                if shift and view is not None and view in marked:
                    return torch.where(marked[view], (value == 0).to(value.dtype), value)
                return value

            return replay.call(entry, adjust)[0]

        return [fetched(False) != fetched(True)]
    if isinstance(dim := entry.named.get("dim"), int) and len(addresses[0].shape) == len(first.shape):
        return [union(along(mask, [dim]) for mask in marked.values())]  # a scatter stays within its line
    return everything(entry)


def _elements(replay: Replay, entry: Entry, marked: Marked) -> Masks:
    mask = union(marked.values())
    whole = mask.expand(torch.broadcast_shapes(mask.shape, *(view.shape for view in entry.produces)))
    return [whole.long().sum_to_size(view.shape) > 0 for view in entry.produces]


def _lines(replay: Replay, entry: Entry, marked: Marked) -> Masks:
    mask, dims = union(marked.values()), entry.named.get("dim")
    dims = [dims] if isinstance(dims, int) else dims or range(mask.dim())
    lines = along(mask, dims)
    return [lines if len(view.shape) == lines.dim() else lines.reshape(view.shape) for view in entry.produces]


def _plane_dims(entry: Entry, mask: torch.Tensor) -> range:
    spatial = entry.properties.spatial
    return range(2 if spatial is None else mask.dim() - spatial, mask.dim())


def _neighbours(replay: Replay, entry: Entry, marked: Marked) -> Masks:
    def widened(mask: torch.Tensor) -> torch.Tensor:
        for dim in _plane_dims(entry, mask):
            places, steps = torch.arange(mask.shape[dim]), range(-margin, margin + 1)
            mask = union([mask.index_select(dim, (places + step).clamp(0, len(places) - 1)) for step in steps])
        return mask

    margin = entry.properties.margin
    if entry.properties.backward:
        return [widened(mask) for mask in _traced(replay, entry, marked)]
    return _traced(replay, entry, {view: widened(mask) for view, mask in marked.items()})


def _planes(replay: Replay, entry: Entry, marked: Marked) -> Masks:
    if entry.properties.spatial is not None:  # a pool keeps its planes apart
        return [union(along(mask, _plane_dims(entry, mask)) for mask in marked.values())]
    planes = {view: along(mask, _plane_dims(entry, mask)).expand(view.shape) for view, mask in marked.items()}
    return [along(mask, _plane_dims(entry, mask)) for mask in _traced(replay, entry, planes)]


def _leading(mask: torch.Tensor, count: int) -> torch.Tensor:
    """Whether any element is marked, for each index in the first `count` dimensions."""
    return along(mask, range(count, mask.dim())).reshape(mask.shape[:count])


def _trailing_ones(mask: torch.Tensor, view: View) -> torch.Tensor:
    return mask.reshape(*mask.shape, *[1] * (len(view.shape) - mask.dim()))


def _samples(replay: Replay, entry: Entry, marked: Marked) -> Masks:
    rank = len(entry.reads[0].shape)
    # An operand of another rank is a parameter, which all samples share.
    samples = union(_leading(mask, 1) if mask.dim() == rank else mask.any() for mask in marked.values())
    return [_trailing_ones(samples, view) for view in entry.produces]


def _grid(replay: Replay, entry: Entry, marked: Marked) -> Masks:
    # For a point outside the plane, a kernel may read any element of the plane and give it no weight.
    source, grid = (marked.get(view, torch.zeros(view.shape, dtype=torch.bool)) for view in entry.reads)
    return [along(source, range(2, source.dim())) | grid.any(-1).unsqueeze(1)]


def _to_heads(mask: torch.Tensor, heads: int) -> torch.Tensor:
    """Repeats a mask over the keys' heads for the queries' heads, of which there may be a multiple."""
    return mask.repeat_interleave(heads // mask.shape[1], 1)


def _attention(replay: Replay, entry: Entry, marked: Marked) -> Masks:
    query, key, value = (_argument(entry, marked, name) for name in ("query", "key", "value"))
    heads = query.shape[1]
    rows = along(query, [-1]) | _to_heads(along(key, [-2, -1]), heads)
    rows = rows | union(along(_argument(entry, marked, name), [-1]) for name in entry.properties.logarithms)
    # The second result is each row's logsumexp, and the others are private to the kernel.
    found = [rows | _to_heads(along(value, [-2]), heads), rows.squeeze(-1)]
    return [*found, *everything(entry)[2:]]


def _heads(replay: Replay, entry: Entry, marked: Marked) -> Masks:
    batch, groups = entry.named["key"].shape[:2]
    masks = [entry.named.get(name) for name in entry.properties.logarithms]
    found = torch.zeros(batch, groups, dtype=torch.bool)
    for view, mask in marked.items():
        heads = _leading(mask[(None,) * (4 - mask.dim())] if view in masks else mask, 2)
        found |= heads if heads.shape[1] == 1 else heads.unflatten(1, (groups, -1)).any(2)
    return [_trailing_ones(_to_heads(found, view.shape[1]), view) for view in entry.produces]


def _classes(replay: Replay, entry: Entry, marked: Marked) -> Masks:
    rank = len(entry.produces[0].shape)
    samples = _argument(entry, marked, "grad_output") | _argument(entry, marked, "target")
    samples = samples.unsqueeze(1) if samples.dim() and rank > 1 else samples
    weights = _argument(entry, marked, "weight").reshape(-1, *[1] * (rank - 2))
    return [samples | weights | _argument(entry, marked, "total_weight")]


def _sequences(replay: Replay, entry: Entry, marked: Marked) -> Masks:
    # The log probabilities and their gradient have time first. All else has the batch first.
    timed = entry.named["log_probs"]
    if any(not dtypes.inexact(view.dtype) for view in marked):
        return everything(entry)
    found = union(_leading(mask.transpose(0, 1) if view == timed else mask, 1) for view, mask in marked.items())
    return [found[:, None]] if entry.properties.backward else [_trailing_ones(found, view) for view in entry.produces]


def _rows(replay: Replay, entry: Entry, marked: Marked) -> Masks:
    # Every row's gradient has a term for each row on the other side, which is zero where the distance is.
    if "x1" not in entry.named:
        return [torch.tensor(True)]
    own = union(along(_argument(entry, marked, name), [-1]) for name in ("grad", "x1", "cdist"))
    return [own | along(_argument(entry, marked, "x2"), [-2, -1])]


def _matrices(replay: Replay, entry: Entry, marked: Marked) -> Masks:
    matrix = structure.operand(entry.properties, entry.named)
    rank, packed = len(matrix.shape), entry.properties.structure in (Structure.REFLECTORS, Structure.LU, Structure.LDL)
    solves_vectors = not entry.properties.factors and len(entry.produces[0].shape) == rank - 1

    def per_matrix(view: View, mask: torch.Tensor) -> torch.Tensor:
        if view != matrix and (view is entry.reads[1] if packed else solves_vectors):  # a vector for each matrix
            return mask.any(-1)
        return mask.any(-1).any(-1) if mask.dim() >= 2 and view.dtype is matrix.dtype else mask.any()

    found = union(per_matrix(view, mask) for view, mask in marked.items())
    return [structure.over(found, view.shape, rank) for view in entry.produces]


_RULES = {
    Reach.TRACED: _traced,
    Reach.ELEMENT: _elements,
    Reach.LINE: _lines,
    Reach.NEIGHBOURS: _neighbours,
    Reach.PLANE: _planes,
    Reach.SAMPLE: _samples,
    Reach.GRID: _grid,
    Reach.ATTENTION: _attention,
    Reach.HEAD: _heads,
    Reach.CLASSES: _classes,
    Reach.SEQUENCE: _sequences,
    Reach.ROWS: _rows,
    Reach.MATRIX: _matrices,
}
