"""The sizes at which a problem is run: its own, shrunk if they must be, and others around them."""

import functools
import math
import random
from collections.abc import Collection, Iterator

from difftest.engine.grade.problems import Numbers, Problem
from difftest.strategies.tensor.sizes import LONG, SMALL, WIDTHS

Size = tuple[int, ...]  # one of `Problem.sizes`
_WIDEST_TILE = 128
_LEAST = 2
_MOST_FAVOURED = 3
# Other shapes start from one whose tensors have this many elements, and may be a few times larger.
_SMALL_ELEMENTS = 1 << 12
_OTHER_ELEMENTS = 1 << 14
_SECOND_LOOK = 4  # times the limit
_TRIES = 12  # for each shape that is wanted


def _with(numbers: Numbers, size: Size, value: int) -> Numbers:
    return tuple(value if place in size else number for place, number in enumerate(numbers))


def excess(problem: Problem, numbers: Numbers, limit: int) -> float:
    footprint = problem.footprint(numbers)
    return math.inf if footprint is None else footprint.excess(limit)


def _halves(size: int) -> list[int]:
    """Smaller sizes. The first leaves the same remainder in a tile, so that a tail stays and none is added."""
    tile = min(1 << max(size // 2, 1).bit_length() - 1, _WIDEST_TILE)
    found = (size // 2 // tile * tile + size % tile, size // 2, size // 3)
    return [smaller for smaller in dict.fromkeys(found) if _LEAST <= smaller < size]


def shrunk(problem: Problem, numbers: Numbers, limit: int, favoured: Size = ()) -> Numbers:
    """Halves the largest size again and again, and the `favoured` one last, until no tensor is above `limit`."""
    while over := excess(problem, numbers, limit):
        order = sorted(problem.sizes, key=lambda size: (size == favoured, -numbers[size[0]]))
        candidates = (_with(numbers, size, half) for size in order for half in _halves(numbers[size[0]]))
        smaller = next((other for other in candidates if excess(problem, other, limit) < over), None)
        if smaller is None:
            break
        numbers = smaller
    return numbers


def lighter(problem: Problem, numbers: Numbers) -> Numbers:
    """A shape like this one, on which a call is quickly judged."""
    return shrunk(problem, numbers, _OTHER_ELEMENTS)


def own(problem: Problem, limit: int) -> list[Numbers]:
    """The problem's own shape, or those that stand for it: shrunk evenly, and with each large size kept long."""
    largest = sorted(problem.sizes, key=lambda size: -problem.numbers[size[0]])[:_MOST_FAVOURED]
    return list(dict.fromkeys(shrunk(problem, problem.numbers, limit, size) for size in [(), *largest]))


def second_looks(problem: Problem, numbers: Numbers, stated: Collection[int], limit: int) -> list[Numbers] | None:
    """Shapes nearer to the problem's own, for a submission that is wrong at a shrunk one and states these numbers.

    Shrinking may have broken what it relies on, such as that its tile divides a size. So each size is rounded up to a
    multiple of the stated numbers that divide the problem's own. None if only the full size would tell.
    """
    full, room = problem.footprint(problem.numbers), limit * _SECOND_LOOK
    if full is None or numbers == problem.numbers:
        return []
    rounded = {}
    for size in problem.sizes:
        step = math.lcm(*(number for number in stated if problem.numbers[size[0]] % number == 0))
        if numbers[size[0]] % step:
            rounded[size] = math.ceil(numbers[size[0]] / step) * step
    counts_elements = any(math.prod(shape) in stated for shape in full.inputs if math.prod(shape) > limit)
    together = functools.reduce(lambda made, size: _with(made, size, rounded[size]), rounded, numbers)
    together = problem.numbers if counts_elements else together
    if excess(problem, together, room) <= excess(problem, numbers, room):
        return [] if together == numbers else [together]
    if counts_elements or sum(rounded[size] == problem.numbers[size[0]] for size in rounded) > 1:
        return None
    # There is room for one of them at a time, at the others' cost.
    looks = {size: shrunk(problem, _with(numbers, size, rounded[size]), limit, size) for size in rounded}
    return list(looks.values()) if all(looks[size][size[0]] == rounded[size] for size in rounded) else None


def multiples(problem: Problem, numbers: Numbers, limit: int) -> Iterator[Numbers]:
    """Shapes that a kernel takes if it asks only for whole tiles: one size is doubled, halved or the like."""
    room = excess(problem, numbers, limit) * 2
    is_large = excess(problem, numbers, _OTHER_ELEMENTS) > 0  # smaller ones are then cheaper, and still whole tiles
    for factor in (0.5, 0.25, 2, 3, 4) if is_large else (2, 0.5, 3, 0.25, 4):
        for size in problem.sizes:
            value = numbers[size[0]] * factor
            if value == int(value) and excess(problem, other := _with(numbers, size, int(value)), limit) <= room:
                yield other


def others(problem: Problem, numbers: Numbers, rng: random.Random, count: int) -> Iterator[Numbers]:
    """Small shapes with tails, sizes of one and long axes, for as long as `count` more are worth looking for."""
    base = shrunk(problem, numbers, _SMALL_ELEMENTS)
    room = excess(problem, base, _OTHER_ELEMENTS) * 2
    for attempt in range(count * _TRIES if problem.sizes else 0):
        chosen, pool = problem.sizes[attempt % len(problem.sizes)], rng.choice((SMALL, WIDTHS, WIDTHS, LONG))
        other = _with(base, chosen, rng.choice(pool))
        # The more sizes change at once, the likelier that the problem rejects them, so every share is tried.
        share = 1.0 if pool is LONG and rng.random() < 0.5 else rng.random()
        for size in problem.sizes:
            if size != chosen and rng.random() < share:
                other = _with(other, size, rng.choice(SMALL if pool is LONG else (*SMALL, *WIDTHS)))
        if excess(problem, other, _OTHER_ELEMENTS) <= room:
            yield other
