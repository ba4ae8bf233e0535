"""Operators that return an index, of which any among equal values is right."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch

from difftest.semantics.tape import Entry, Tape, View

# Which result is the index.
_INDEX = {
    **dict.fromkeys(("argmax", "argmin"), 0),
    **dict.fromkeys(("max", "min", "median", "nanmedian", "mode", "kthvalue", "topk", "sort"), 1),
    **dict.fromkeys(("cummax", "cummin", "adaptive_max_pool2d", "adaptive_max_pool3d"), 1),
    **dict.fromkeys(("max_pool2d_with_indices", "max_pool3d_with_indices"), 1),
}


@dataclass(frozen=True, slots=True)
class Pointer:
    """An index result, and the tensor that it points into."""

    entry: Entry

    @property
    def source(self) -> View:
        return self.entry.reads[0]

    @property
    def dim(self) -> int:
        return int(self.entry.named.get("dim") or 0)

    def follow(self, source: torch.Tensor, index: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The elements of `source` that `index` points at, and where it is a possible index at all."""
        shape, stem, dim = index.shape, self.entry.stem, self.dim
        index = index.long().reshape(self.entry.produces[_INDEX[stem]].shape)
        if "pool" in stem:
            spatial = 3 if "3d" in stem else 2
            source, index, dim = source.flatten(-spatial), index.flatten(-spatial), -1
        elif self.entry.named.get("dim") is None or not source.dim():
            source, index, dim = source.flatten(), index.flatten(), 0
        elif index.dim() < source.dim():
            index = index.unsqueeze(dim)
        possible = (index >= 0) & (index < source.shape[dim])
        if stem in ("cummax", "cummin"):
            possible &= index < torch.ones_like(index).cumsum(dim)
        if stem in ("topk", "sort"):
            ordered, order = index.sort(dim)
            repeated = (ordered == ordered.roll(1, dim)) & (index.shape[dim] > 1)
            possible &= ~torch.zeros_like(repeated).scatter(dim, order, repeated)
        return source.gather(dim, index * possible).reshape(shape), possible.reshape(shape)


def _position(entry: Entry) -> int | None:
    position = _INDEX.get(entry.stem)
    return position if position is not None and position < len(entry.produces) else None


def pointer(tape: Tape, view: View) -> Pointer | None:
    """If `view` is an index result as its operator returned it, or merely squeezed, and can still be followed."""
    for entry in tape.entries:
        if (position := _position(entry)) is not None and _same(entry.produces[position], view):
            stable = entry.named.get("stable") and entry.reads[0].storage in tape.initial
            written = {before.storage for later in tape.after(entry) for before, _ in later.writes}
            return None if stable or written & {view.storage, entry.reads[0].storage} else Pointer(entry)
    return None


def unordered(tape: Tape, view: View) -> int | None:
    """The dimension along which a result of `topk(sorted=False)` may come in any order."""
    for entry in tape.entries:
        if entry.stem == "topk" and not entry.named["sorted"] and view in entry.produces and view.shape:
            return int(entry.named["dim"])
    return None


def feeds_on(tape: Tape, entry: Entry, judged: Sequence[View]) -> int | None:
    """The position of this entry's index result, if a later entry reads it, or it is judged other than as a pointer."""
    position = _position(entry)
    if position is None or entry.named.get("stable"):
        return None
    others = (view for view in judged if pointer(tape, view) is None)
    return position if entry.produces[position].storage in _reached(tape, entry, others) else None


def shuffled(tape: Tape, entry: Entry, judged: Sequence[View]) -> set[int]:
    """The storages of `topk(sorted=False)` whose order goes on into something else."""
    if entry.stem != "topk" or entry.named["sorted"] or entry.named["k"] < 2:
        return set()
    others = (view for view in judged if view not in entry.produces)
    return {view.storage for view in entry.produces} & _reached(tape, entry, others)


def _reached(tape: Tape, entry: Entry, views: Iterable[View]) -> set[int]:
    return tape.read_after(entry) | {view.storage for view in views}


def _same(a: View, b: View) -> bool:
    def long(view: View) -> list[tuple[int, int]]:
        return [(size, stride) for size, stride in zip(view.shape, view.strides, strict=True) if size != 1]

    return (a.storage, a.offset, long(a)) == (b.storage, b.offset, long(b))
