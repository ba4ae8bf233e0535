"""Finding the dimensions whose size differs between two recordings of one model."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from difftest.core.record import TensorSpec
from difftest.core.text.literals import leaves, map_leaves
from difftest.corpus.stored import Entry

# If a smaller share of the shorter recording has partners, the two ran different code under one name.
SAME_MODEL = 0.5


def mark(first: Sequence[Entry], second: Sequence[Entry]) -> bool:
    """Marks the dynamic dimensions in both. Says whether `first` gained any.

    The nth call of one form (operator, dtypes, ranks, flags) is the partner of the nth in the other
    recording. Where their numbers differ, as in a loop over tokens, there is no telling which is which.
    """
    ours, theirs = _by_form(first), _by_form(second)
    pairs = [
        pair
        for form, calls in ours.items()
        if len(calls) == len(theirs.get(form, ()))
        for pair in zip(calls, theirs[form], strict=True)
    ]
    if len(pairs) < SAME_MODEL * min(sum(map(len, side.values())) for side in (ours, theirs)):
        return False
    gained = False
    for earlier, later in {(id(a), id(b)): (a, b) for a, b in pairs}.values():
        dims = [
            {*a.dynamic, *b.dynamic, *(dim for dim, size in enumerate(a.sizes) if size != b.sizes[dim])}
            for a, b in zip(_tensors(earlier), _tensors(later), strict=True)
        ]
        gained |= _set_dynamic(earlier, dims)
        _set_dynamic(later, dims)
    return gained


def form(entry: Entry) -> Hashable:
    """A call without its sizes and its numbers."""
    return entry.op, map_leaves(_leaf_form, (entry.args, entry.kwargs))


def _leaf_form(value: Any) -> Hashable:
    if isinstance(value, TensorSpec):
        return (value.dtype, len(value.sizes))
    return repr(type(value) if type(value) in (int, float, complex) else value)


def _by_form(entries: Sequence[Entry]) -> dict[Hashable, list[Entry]]:
    calls: dict[Hashable, dict[int, Entry]] = {}
    for entry in entries:
        calls.setdefault(form(entry), {}).update(dict.fromkeys(entry.positions, entry))
    return {key: [found[position] for position in sorted(found)] for key, found in calls.items()}


def _tensors(entry: Entry) -> list[TensorSpec]:
    return [leaf for leaf in leaves((entry.args, entry.kwargs)) if isinstance(leaf, TensorSpec)]


def _set_dynamic(entry: Entry, dims: Sequence[set[int]]) -> bool:
    before, remaining = _tensors(entry), iter(dims)

    def change(leaf: Any) -> Any:
        return replace(leaf, dynamic=tuple(sorted(next(remaining)))) if isinstance(leaf, TensorSpec) else leaf

    entry.args, entry.kwargs = map_leaves(change, (entry.args, entry.kwargs))
    return _tensors(entry) != before
