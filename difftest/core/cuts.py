"""Cutting some calls out of a static case, as a case of their own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from difftest.core.case import Call, Case, Input, InputRef, ResultRef, Step

Ref = InputRef | ResultRef


def reads(call: Call) -> list[Ref]:
    return [leaf for leaf in call.leaves() if isinstance(leaf, Ref)]


@dataclass(frozen=True, slots=True)
class Cut:
    """Some of a graph's calls, renumbered to stand alone. `Graph.cut` makes it."""

    calls: tuple[Call, ...]
    sources: tuple[Ref, ...]  # for each input, the value in the whole graph that it stands for
    outputs: tuple[ResultRef, ...]

    def case(self, inputs: Iterable[Input]) -> Case:
        return Case(self.calls, (Step(tuple(inputs)),), self.outputs)


class Graph:
    """Which call feeds which. Every `ResultRef` must count calls from the start, never from the end."""

    def __init__(self, calls: Sequence[Call], outputs: Iterable[Ref] = ()) -> None:
        self.calls, self.outputs = calls, frozenset(outputs)
        self.feeders: list[list[int]] = []
        # For each call, the later calls that read each of its results.
        self.readers: list[dict[ResultRef, list[int]]] = [{} for _ in calls]
        for index, call in enumerate(calls):
            results = [ref for ref in dict.fromkeys(reads(call)) if isinstance(ref, ResultRef)]
            self.feeders.append([ref.call for ref in results])
            for ref in results:
                self.readers[ref.call].setdefault(ref, []).append(index)
        for output in sorted(self.outputs, key=repr):
            if isinstance(output, ResultRef):
                self.readers[output.call].setdefault(output, [])

    def neighbours(self, index: int) -> set[int]:
        return {*self.feeders[index], *(reader for found in self.readers[index].values() for reader in found)}

    def cut(self, kept: Iterable[int]) -> Cut:
        """Values that come from outside the kept calls become inputs. Results read outside, or never, are outputs."""
        places = {index: place for place, index in enumerate(sorted(kept))}
        sources: dict[Ref, InputRef] = {}

        def moved(leaf: Any) -> Any:
            if isinstance(leaf, ResultRef) and leaf.call in places:
                return ResultRef(places[leaf.call], leaf.item)
            return sources.setdefault(leaf, InputRef(len(sources))) if isinstance(leaf, Ref) else leaf

        def ordered(call: Call) -> Call:
            for ref in reads(call):  # so that inputs are numbered as the call is read, keywords last
                moved(ref)
            return call.map(moved)

        calls = tuple(ordered(self.calls[index]) for index in places)
        outputs = (
            moved(ref)
            for index in places
            for ref, readers in (self.readers[index] or {ResultRef(index): []}).items()
            if ref in self.outputs or not readers or any(reader not in places for reader in readers)
        )
        return Cut(calls, tuple(sources), tuple(outputs))


def form(calls: Sequence[Call]) -> tuple[Any, ...]:
    """The operators and their wiring, without sizes, dtypes or other arguments."""
    return tuple((call.target, *reads(call)) for call in calls)
