"""The conditions on which kernels branch, and a count of the pairs of them that a search has met."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator

from difftest.core.case import Case, Input
from difftest.semantics import features

# What it is about, and how it is: ("x layout", "unaligned"), ("x size -1", "wide, with a tail").
Condition = tuple[str, str]
_OF_SIGNATURE = ("dtype", "argument", "mixed dtypes", "broadcasting", "rank")
# The largest size of each band: a few elements, a warp, a tile, some tiles, and models' hidden sizes.
_BANDS = {0: "0", 1: "1", 7: "few", 32: "a warp", 128: "a tile", 1023: "tiles", 4095: "wide", 16_385: "very wide"}
_VECTOR = 16  # a size that is no multiple of this has a tail for nearly every vector and tile
_MOST_INPUTS = 4
_BLOCK = 128  # one that is a multiple of the vector and not of this has a tail only for large blocks and split sums
# A condition is given up once its refusals would be this unlikely if it had nothing to do with them.
_BY_CHANCE = 0.02


def of_case(case: Case) -> frozenset[Condition]:
    seen = features.of_signature(case)
    found = {(name, str(value)) for name, value in seen.items() if name.startswith(_OF_SIGNATURE)}
    if seen["an empty input"]:  # no loop runs, so its layouts and other sizes change little
        return frozenset({*found, ("empty", "True")})
    inputs = case.inputs[:_MOST_INPUTS]
    found |= {(f"{item.name} layout", _layout(item)) for item in inputs}
    found.add(("strided inputs", str(min(sum(not item.layouts <= {"contiguous", "offset"} for item in inputs), 2))))
    for item in {item.sizes: item for item in reversed(inputs)}.values():
        found.update(_sizes(item))
    return frozenset(found)


def _layout(item: Input) -> str:
    if item.layouts == {"offset"}:
        return "unaligned" if item.offset * item.dtype.itemsize % _VECTOR else "offset"
    name = min(item.layouts - {"offset"})
    # Many kernels take a stride for the rows, and assume that the elements of a row are adjacent.
    return f"{name} rows" if name != "contiguous" and item.strides[-1:] == (1,) else name


def _sizes(item: Input) -> Iterator[Condition]:
    last = item.sizes[-2:]
    yield from ((f"{item.name} size {-1 - dim}", _band(size)) for dim, size in enumerate(reversed(last)))
    if len(item.sizes) > 2:
        yield f"{item.name} batch", _band(math.prod(item.sizes[:-2]))
    if len(last) == 2 and item.elements == last[-1]:
        yield f"{item.name} rows", "one token"
    if len(last) == 2 and min(last) > 32:  # as one condition, so that it is paired with a third
        yield f"{item.name} tails", f"{[size % _VECTOR > 0 for size in last]} past {min((min(last) - 1) // 64, 2) * 64}"


def _band(size: int) -> str:
    name = next((name for most, name in _BANDS.items() if size <= most), "a vocabulary")
    if size > _VECTOR and size % _VECTOR:
        return f"{name}, with a tail"
    return f"{name}, in whole vectors" if size > _BLOCK and size % _BLOCK else name


class Coverage:
    """How often each pair of conditions has been judged. A `Planner` keeps one, to choose among its candidates."""

    def __init__(self) -> None:
        self._pairs: Counter[tuple[Condition, Condition]] = Counter()
        self._with_values: Counter[tuple[str, Condition]] = Counter()
        self._judged: set[Condition] = set()
        self._refusals: Counter[Condition] = Counter()
        self._cases, self._refused_cases = 0, 0
        # Conditions under which the kernel has refused every call, too often for that to be chance.
        self.refused: set[Condition] = set()

    def novelty(self, conditions: Iterable[Condition]) -> float:
        """From 1 if every pair is new, towards 0."""
        counts = [self._pairs.get(pair, 0) for pair in itertools.combinations(sorted(conditions), 2)]
        return sum(1 / (1 + count) for count in counts) / max(len(counts), 1)

    def novelty_of_values(self, value_class: str, conditions: Iterable[Condition]) -> float:
        return sum(
            1 / (1 + self._with_values.get((value_class, condition), 0)) ** 2 for condition in sorted(conditions)
        )

    def add(self, conditions: frozenset[Condition], value_classes: Iterable[str] = ()) -> None:
        self._pairs.update(itertools.combinations(sorted(conditions), 2))
        self._with_values.update(itertools.product(value_classes, conditions))

    def note(self, conditions: frozenset[Condition], refused: bool) -> None:
        """Learns from whether a call was taken."""
        self._cases += 1
        self._refused_cases += refused
        if not refused:
            self._judged |= conditions
            self.refused -= conditions
        elif not conditions & self.refused:
            rate = (self._refused_cases + 1) / (self._cases + 2)
            self._refusals.update(conditions - self._judged)
            self.refused |= {c for c in conditions - self._judged if rate ** self._refusals[c] < _BY_CHANCE}
