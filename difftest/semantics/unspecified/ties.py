"""Operators that return an index, of which any among equal values is right."""

from dataclasses import dataclass

import torch

from difftest.semantics.reference.tape import Entry, Tape, View


@dataclass(frozen=True, slots=True)
class Pointer:
    """An index result, and the tensor that it points into. The integer comparison follows it to judge a tie."""

    entry: Entry
    shape: torch.Size  # of the index, as the operator returned it

    @property
    def source(self) -> View:
        return self.entry.reads[0]

    @property
    def dim(self) -> int:
        return int(self.entry.named.get("dim") or 0)

    def reached(self, marked: torch.Tensor) -> torch.Tensor:
        """The indices that were chosen from among elements of which one is marked."""
        if spatial := self.entry.properties.spatial:
            return marked.flatten(-spatial).any(-1)[(..., *[None] * spatial)].expand(self.shape)
        if self.entry.named.get("dim") is None or not marked.dim():
            return marked.any().expand(self.shape)
        return marked.any(self.dim, keepdim=len(self.shape) == marked.dim()).expand(self.shape)

    def follow(self, source: torch.Tensor, index: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The elements of `source` that `index` points at, and where it is a possible index at all."""
        shape, dim = index.shape, self.dim
        index = index.long().reshape(self.shape)
        if spatial := self.entry.properties.spatial:
            source, index, dim = source.flatten(-spatial), index.flatten(-spatial), -1
        elif self.entry.named.get("dim") is None or not source.dim():
            source, index, dim = source.flatten(), index.flatten(), 0
        elif index.dim() < source.dim():
            index = index.unsqueeze(dim)
        possible = (index >= 0) & (index < source.shape[dim])
        if self.entry.properties.scans:
            possible &= index < torch.ones_like(index).cumsum(dim)
        if self.entry.properties.orders:
            ordered, order = index.sort(dim)
            repeated = (ordered == ordered.roll(1, dim)) & (index.shape[dim] > 1)
            possible &= ~torch.zeros_like(repeated).scatter(dim, order, repeated)
        return source.gather(dim, index * possible).reshape(shape), possible.reshape(shape)


def index_position(entry: Entry) -> int | None:
    """Which of the entry's results is an index, if this form of its operator returns one."""
    position = entry.properties.index_result
    return position if position is not None and position < len(entry.produces) else None


def unsorted(entry: Entry) -> bool:
    return entry.properties.orders and not entry.named.get("sorted", True)


def pointer(tape: Tape, view: View) -> Pointer | None:
    """The pointer for an index result that is as its operator returned it, or only squeezed, and can be followed."""
    for entry in tape.entries:
        if (position := index_position(entry)) is not None and _same(entry.produces[position], view):
            stable = entry.named.get("stable") and entry.reads[0].storage in tape.initial
            written = {before.storage for later in tape.after(entry) for before, _ in later.writes}
            overwritten = written & {view.storage, entry.reads[0].storage}
            return None if stable or overwritten else Pointer(entry, entry.produces[position].shape)
    return None


def unordered(tape: Tape, view: View) -> int | None:
    """The dimension along which a result of `topk(sorted=False)` may come in any order."""
    for entry in tape.entries:
        if unsorted(entry) and view in entry.produces and view.shape:
            return int(entry.named["dim"])
    return None


def _same(a: View, b: View) -> bool:
    def long(view: View) -> list[tuple[int, int]]:
        return [(size, stride) for size, stride in zip(view.shape, view.strides, strict=True) if size != 1]

    return (a.storage, a.offset, long(a)) == (b.storage, b.offset, long(b))
