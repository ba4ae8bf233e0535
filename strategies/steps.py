"""Later steps of a dynamic case: the same choices at other sizes."""

import math
import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from difftest.core.case import ARITHMETIC
from difftest.strategies import symbols
from difftest.strategies.choices import Choice, Choices
from difftest.strategies.tensor import layouts, sizes

_TAME = (*(size for size in sizes.SMALL if size > 1), *range(2, 20), *sizes.WIDTHS, sizes.LONG[1])
_WILD = (*_TAME, *[0, 1, 1] * 3)


def free_sizes(first: Mapping[str, Choice], marked: Collection[int], rng: random.Random, wild: bool) -> list[int]:
    """The sizes to vary: the `marked` ones if any, or else a random set. Sizes of 0 and 1 count only if `wild`."""
    every = [size for size in sorted(set(_sizes(first))) if size > 1 or wild]
    some = rng.sample(every, rng.randint(1, len(every))) if every and rng.random() < 0.3 else every
    return [size for size in every if size in marked] or some


def relatable(first: Mapping[str, Choice]) -> list[str]:
    """Names a positive float and the later numbers that could be worked out from it, or nothing without both."""
    names = [name for name, c in first.items() if c.kind == "number" and float in map(type, c.domain)]
    sources = [name for name in names[:-1] if type(n := first[name].value) is float and n > 0]
    # A compiler keeps an operand of arithmetic symbolic, where it fixes most other arguments and guards on them.
    source = min(sources, key=lambda name: not name.endswith("other"), default=None)
    return [] if source is None else names[names.index(source) :]


def related_numbers(first: Mapping[str, Choice], rng: random.Random) -> dict[str, tuple[str, str, float]]:
    """Chooses numbers to work out from an earlier one, each as its source, an arithmetic sign and a constant."""
    source, *later = relatable(first) or [""]
    return {name: (source, *rng.choice(symbols.RELATED)) for name in rng.sample(later, (len(later) + 1) // 2)}


def relate(answers: Mapping[str, Any], related: Mapping[str, tuple[str, str, float]]) -> dict[str, float]:
    return {name: ARITHMETIC[sign](answers[source], n) for name, (source, sign, n) in related.items()}


def _sizes(first: Mapping[str, Choice]) -> list[int]:
    shapes = ([c.value] if c.kind == "size" else c.value for c in first.values() if c.kind in ("size", "shape"))
    return [size for shape in shapes for size in shape]


def vary(
    first: Mapping[str, Choice], free: Sequence[int], rng: random.Random, count: int, wild: bool, scalars: bool
) -> Iterator[dict[str, Any]]:
    """Edits to the first step's answers.

    Tame edits change only sizes of 2 or more, which one build should serve. Wild ones also cross 0 and 1, break
    ties between sizes, and change strides, for which a compiler may rightly build again. With `scalars`, they
    change Python numbers too.
    """
    sized = {name: choice for name, choice in first.items() if choice.kind in ("size", "shape")}
    found = _sizes(first)
    numbers = [name for name, c in first.items() if c.kind == "number" and type(c.value) in (int, float)]
    numbers = numbers if wild and scalars else []
    strided = [name for name, choice in first.items() if wild and choice.kind == "layout"]
    if numbers and rng.random() < 0.75:  # a new size costs a new build, behind which a stale number may hide
        free, strided = (), []
    for _ in range(count):
        new = {size: rng.choice(_WILD if wild else _TAME) for size in free if rng.random() < 0.7}
        while (
            math.prod(max(new.get(n, n), 1) for n in found) > 2 * sizes.MOST_ELEMENTS
            and max(new.values(), default=0) > 3
        ):
            largest = max(new, key=new.__getitem__)
            new[largest] = max(new[largest] // 4, 2)

        def resize(size: int, new: Mapping[int, int] = new) -> int:
            return size if wild and rng.random() < 0.1 else new.get(size, size)

        edit: dict[str, Any] = {
            name: tuple(map(resize, c.value)) if c.kind == "shape" else resize(c.value) for name, c in sized.items()
        }
        for name in numbers:
            if rng.random() < 0.6:
                alike = [value for value in first[name].domain if type(value) is type(first[name].value)]
                edit[name] = rng.choice(alike or [first[name].value])
        for name in strided:
            if rng.random() < 0.1:
                edit[name] = layouts.draw(Choices(rng.randrange), 2, layouts.DISTINCT - {"far"})
        yield edit
