"""Names what varies between a dynamic case's steps: its dimensions, and the arithmetic behind its numbers."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from difftest.core.case import Case, Dimension, Formula, ScalarRef, SizeRef, Step
from difftest.semantics import operators

# How one Python number of a program may follow from another.
RELATED = (("+", 0.5), ("*", 2.0), ("+", 1.0), ("*", 0.25))
_SMALL = (1, 2, 3, 4)


def name_dimensions(case: Case) -> Case:
    """Makes only the dimensions that vary dynamic, and gives one name to dimensions that are always equal."""
    sizes = _varying_sizes(case)
    names: dict[tuple[int, ...], str] = {}
    free: list[tuple[int, ...]] = []  # the dimensions that are no product of others
    for column in sorted(set(sizes.values()), key=sum):
        pairs = itertools.combinations_with_replacement(free, 2)
        factors = next((pair for pair in pairs if tuple(a * b for a, b in zip(*pair, strict=True)) == column), None)
        names[column] = " * ".join(names[factor] for factor in factors) if factors else f"s{len(names)}"
        if not factors:
            free.append(column)
    return replace(case, dimensions=tuple(Dimension(ref.index, ref.dim, names[sizes[ref]]) for ref in sizes))


def derive_numbers(case: Case) -> Case:
    """A scalar that follows from sizes or from an earlier scalar is worked out inside the function, as users do."""
    # A size that the function reads off an input must still be what the caller passed.
    reshapes = any(map(operators.reshapes_in_place, case.ops))
    sizes = (
        [] if reshapes else [*{column: ref for ref, column in reversed(_varying_sizes(case).items())}.values()][::-1]
    )
    kept: list[ScalarRef] = []
    found: dict[ScalarRef, Any] = {}
    for scalar in map(ScalarRef, range(len(case.steps[0].scalars))):
        whole = type(case.steps[0].bind(scalar)) is int
        guesses = _of_sizes(sizes) if whole else (Formula(sign, ref, n) for ref in kept for sign, n in RELATED)
        fitting = (g for g in itertools.chain(kept, guesses) if all(_agree(step, g, scalar) for step in case.steps))
        if (guess := next(fitting, None)) is None:
            kept.append(scalar)
        found[scalar] = scalar if guess is None else guess

    def renumbered(leaf: Any) -> Any:
        if isinstance(leaf, Formula):
            return Formula(leaf.sign, renumbered(leaf.left), renumbered(leaf.right))
        return ScalarRef(kept.index(leaf)) if isinstance(leaf, ScalarRef) else leaf

    def derived(leaf: Any) -> Any:
        if isinstance(leaf, Formula):
            return Formula(leaf.sign, derived(leaf.left), derived(leaf.right))
        return renumbered(found[leaf]) if isinstance(leaf, ScalarRef) else leaf

    calls = (call.map(derived) for call in case.calls)
    steps = (Step(step.inputs, tuple(map(step.bind, kept))) for step in case.steps)
    return replace(case, calls=tuple(calls), steps=tuple(steps))


def _varying_sizes(case: Case) -> dict[SizeRef, tuple[int, ...]]:
    refs = (SizeRef(index, dim) for index, item in enumerate(case.inputs) for dim in range(len(item.sizes)))
    columns = {ref: tuple(step.bind(ref) for step in case.steps) for ref in refs}
    return {ref: column for ref, column in columns.items() if len(set(column)) > 1}


def _of_sizes(sizes: Sequence[SizeRef]) -> Iterator[Any]:
    yield from sizes
    for sign in ("*", "+", "-", "//"):
        yield from (Formula(sign, a, b) for a in sizes for b in (*_SMALL, *sizes))
    yield from (Formula("-", b, a) for a in sizes for b in (0, *_SMALL))
    yield from (Formula("*", Formula("*", a, b), c) for a, b, c in itertools.combinations(sizes, 3))


def _agree(step: Step, a: Any, b: Any) -> bool:
    try:
        return repr(step.bind(a)) == repr(step.bind(b))
    except ZeroDivisionError:
        return False
