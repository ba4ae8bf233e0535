"""Edits to a draw's answers: simpler ones for the reducer, and neighbouring ones to learn triggers from."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from difftest.semantics.operators import STAND_IN
from difftest.strategies import layouts, wiring
from difftest.strategies.choices import Choice
from difftest.strategies.layouts import Layout

Edit = Mapping[str, Any]
_LADDER = (1, 2, 3, 4, 8, 16, 17, 32, 33, 64, 65, 128, 129, 256, 257, 512, 1024, 2048, 4096)


def weight(choices: Mapping[str, Choice]) -> tuple[int, int]:
    """How far a draw is from the simplest: how many answers are not, and by how much."""
    distances = [_distance(choice) for choice in choices.values()]
    return sum(map(bool, distances)), sum(distances)


def _distance(choice: Choice) -> int:
    if choice.kind == "bound":
        return 0
    if choice.kind in ("wiring", "witnesses"):
        return wiring.weight(choice.value) if choice.kind == "wiring" else len(choice.value)
    if choice.kind == "layout":
        return len(list(choice.value.simpler()))
    if choice.kind == "size":
        return int(abs(choice.value - max(choice.domain[0], 1)))
    if choice.kind == "shape":
        return 2 * len(choice.value) + math.prod(size or 2 for size in choice.value) - 1
    options = _options(choice)
    return next((i for i, option in enumerate(options) if repr(option) == repr(choice.value)), len(options))


def _options(choice: Choice) -> Sequence[Any]:
    return choice.domain if isinstance(choice.domain, range) else list({repr(o): o for o in choice.domain}.values())


def _smaller(size: int, low: int) -> list[int]:
    """A few sizes below this one: the least, and others that close in on a threshold."""
    if size == 0:
        return [max(low, 1), max(low, 2)]
    below = [step for step in _LADDER if max(low, 1) <= step < size]
    odd = [step for step in below if step % 2][-1:]  # a fault in a loop's tail passes at every round size
    return sorted({*below[:2], *below[len(below) // 2 :][:1], *below[-1:], *odd, *([low] if 1 < low < size else [])})


def sweeps(choices: Mapping[str, Choice], gradients: bool) -> Iterator[Edit]:
    """Bold edits of many answers at once. When one works it saves rounds of builds. `gradients` keeps them."""
    plain: dict[str, Any] = {name: Layout() for name, c in choices.items() if c.kind == "layout"}
    options = {name: c.domain[0] for name, c in choices.items() if c.kind in ("option", "number")}
    options.pop("requires_grad", None)
    plain |= {"requires_grad": gradients} if "requires_grad" in choices and choices["requires_grad"].value else {}
    options |= {"witnesses": ()} if "witnesses" in choices else {}
    for most in (1, 2, 4, 17):
        sizes = {name: min(c.value, most) for name, c in choices.items() if c.kind == "size"}
        sizes |= {name: tuple(min(n, most) for n in c.value) for name, c in choices.items() if c.kind == "shape"}
        yield sizes | plain | options
        yield sizes | plain
        if most == 2:
            yield sizes
    yield plain | options


def simpler(choices: Mapping[str, Choice]) -> Iterator[Edit]:
    """Edits of one answer each, the boldest first for each answer."""
    for name, choice in choices.items():
        value = choice.value
        if choice.kind == "wiring":
            yield from ({name: one} for one in (*wiring.shorter(value), *wiring.plainer(value)))
        elif choice.kind == "witnesses":
            yield from [{name: ()}] * bool(value)
        elif choice.kind == "layout":
            yield from ({name: layout} for layout in value.simpler())
        elif choice.kind == "size":
            yield from ({name: size} for size in _smaller(value, choice.domain[0]))
        elif choice.kind == "shape":
            yield from ({name: shape} for shape in _smaller_shapes(value, choice.domain[0]))
        elif choice.kind != "example" and (distance := _distance(choice)):
            options = _options(choice)
            tried = [0] if choice.kind == "dtype" else sorted({0, min(1, distance - 1), distance // 2})
            yield from ({name: options[index]} for index in tried)
    tied = [name for name, choice in choices.items() if choice.kind == "size"]
    for size in {choices[name].value for name in tied}:
        if len(names := [name for name in tied if choices[name].value == size]) > 1:
            yield from (dict.fromkeys(names, smaller) for smaller in _smaller(size, 1)[:2])


def stand_ins(choices: Mapping[str, Choice]) -> Iterator[Edit]:
    """For a program, one call at a time replaced by the stand-in."""
    nodes, results = choices["wiring"].value, choices["wiring"].domain
    for index, (node, result) in enumerate(zip(nodes, results, strict=True)):
        if node.op != STAND_IN:
            own = {"self sizes": result.sizes, "main dtype": result.dtype, "self layout": layouts.recorded(result)}
            named = {wiring.choice_name(node.number, name): value for name, value in own.items()}
            yield {"wiring": wiring.standing_in(nodes, index), **named}


def _smaller_shapes(shape: tuple[int, ...], low: int) -> Iterator[tuple[int, ...]]:
    if len(shape) > 1:
        yield (math.prod(shape),)
    for dim, size in enumerate(shape):
        yield shape[:dim] + shape[dim + 1 :]
        yield from ((*shape[:dim], smaller, *shape[dim + 1 :]) for smaller in _smaller(size, low))
        if size > 1 and shape.count(size) > 1 and shape.index(size) == dim:
            yield from (tuple(smaller if n == size else n for n in shape) for smaller in _smaller(size, low)[:2])


def neighbours(choices: Mapping[str, Choice]) -> Iterator[Edit]:
    """The directions that reducing never took: other dtypes, other options, and larger sizes."""
    for name, choice in choices.items():
        if choice.kind == "dtype":
            yield from ({name: dtype} for dtype in _options(choice)[: None if name.endswith("main dtype") else 3])
    for least in (2, 3, 17):
        sizes = {name: max(c.value, min(least, 3)) for name, c in choices.items() if c.kind == "size"}
        shapes = {name: c.value or (1,) for name, c in choices.items() if c.kind == "shape"}
        yield sizes | {name: (*(max(n, 2) for n in s[:-1]), max(s[-1], least)) for name, s in shapes.items()}
    for name, choice in choices.items():
        if choice.kind == "shape":
            yield {name: (2, *choice.value)}
            # As many elements in shorter rows, which tells a need for length from one for elements.
            yield {name: (math.isqrt(max(math.prod(choice.value) - 1, 0)) + 1,) * 2}
        elif choice.kind in ("option", "number") and _is_argument(name):
            others = [option for option in _options(choice)[:3] if repr(option) != repr(choice.value)]
            yield from ({name: option} for option in others[:1])


def _is_argument(name: str) -> bool:
    return " " not in name.rpartition(".")[2].removeprefix("has ") and name != "requires_grad"
