"""Later steps of a dynamic case: the same choices at other sizes."""

import math
import random
from collections.abc import Iterator, Mapping
from typing import Any

from difftest.strategies import layouts, sizes
from difftest.strategies.choices import Choice, Choices

_TAME = (*(size for size in sizes.SMALL if size > 1), *range(2, 20), *sizes.WIDTHS, sizes.LONG[1])
_WILD = (*_TAME, *[0, 1, 1] * 3)


def vary(first: Mapping[str, Choice], rng: random.Random, count: int, wild: bool) -> Iterator[dict[str, Any]]:
    """Edits to the first step's answers.

    Tame edits change only sizes of 2 or more, which one build should serve. Wild ones also cross 0 and 1, break
    ties between sizes, and change strides and Python numbers, for which a compiler may rightly build again.
    """
    sized = {name: choice for name, choice in first.items() if choice.kind in ("size", "shape")}
    found = [n for choice in sized.values() for n in (choice.value if choice.kind == "shape" else [choice.value])]
    numbers = [name for name, c in first.items() if wild and c.kind == "number" and type(c.value) in (int, float)]
    strided = [name for name, choice in first.items() if wild and choice.kind == "layout"]
    # A size of 2 or more may stay, and in a wild sequence one of 1 may grow.
    free = [size for size in sorted(set(found)) if size > 1 or wild]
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
