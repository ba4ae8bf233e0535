"""Puts Python arithmetic on sizes and parameters in place of a program's numbers, for a dynamic build to trace."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from difftest.core.case import Case, Formula
from difftest.semantics import declarations, operators
from difftest.strategies.program.numbers import FLOAT_PARAMETERS
from difftest.strategies.program.wiring import Link, Node, Parameter, Size, Wiring, input_name

# Arguments that are values, and those that are places along a dimension and so must be whole.
_VALUES = ("other", "value", "fill_value", "s", "min", "max", "min_val", "max_val", "alpha", "exponent")
_PLACES = ("start", "end", "diagonal")
_SMALL = (2, 2, 3, 3, 4, 5, 8)
_COMPARISONS = ("<", "<=", ">", "==", "!=")


def with_formula(wiring: Wiring, case: Case, parts: Sequence[Case], rng: random.Random, parameters: bool) -> Wiring:
    """The wiring with one number replaced, if it has any. `parameters` says that the caller can pass numbers."""
    calling = [node for node in wiring if not node.by_caller]
    places = [(node, name) for node, part in zip(calling, parts, strict=True) for name in _numbers(node, part)]
    # A size that is read off an input must still be what the caller passed.
    if not places or any(map(operators.reshapes_in_place, case.ops)):
        return wiring
    node, name = rng.choice(places)
    symbols: list[Any] = [*_sizes(wiring, case, node.number)] * 3
    if parameters:
        symbols += [Parameter(f"{name} whole", rng.choice((2, 3, 5, 7, 12)))] * (len(symbols) // 3 + 1)
    if not symbols:
        return wiring
    formula = _whole(symbols, rng)
    if name in _VALUES and name != "exponent":
        formula = _value(formula, symbols, rng, Parameter(f"{name} float", rng.choice(FLOAT_PARAMETERS)), parameters)
    elif name == "exponent":
        formula = Formula("%", formula, rng.choice((3, 4)))
    changed = replace(node, arguments=tuple((dict(node.arguments) | {name: formula}).items()))
    return tuple(changed if other is node else other for other in wiring)


def _numbers(node: Node, part: Case) -> Iterator[str]:
    """The arguments of a call that are numbers, and for which eager itself refuses any that is not valid."""
    declared, given = declarations.of(node.op), dict(node.arguments)
    for name, value in operators.named_arguments(part.calls[0]).items():
        unchecked = declared.shifts or (name in _PLACES and declared.counts_steps)
        plain = type(given.get(name, value)) in (int, float, bool)
        if plain and name in (*_VALUES, *_PLACES) and not unchecked:
            yield from [name] * (1 if name == "alpha" else 4)


def _sizes(wiring: Wiring, case: Case, until: int) -> Iterator[Size]:
    """The sizes of the inputs that the program has by a node. Compilers fix sizes of 0 and 1."""
    inputs = {item.name: item for item in case.inputs}
    for node in (node for node in wiring if node.number <= until):
        for item in operators.parameters(node.op):
            if item.name not in dict(node.links) and (found := inputs.get(input_name(node.number, item.name))):
                long = ((dim, size) for dim, size in enumerate(found.sizes) if size > 1)
                yield from (Size(Link(node.number, item.name), dim, size, symbolic=True) for dim, size in long)


def _whole(symbols: Sequence[Any], rng: random.Random, depth: int = 0) -> Any:
    """A formula whose value is a small integer. Differences make the operands of `%` and `//` negative."""
    if depth == 2 or rng.random() < (0.2, 0.55)[depth]:
        return rng.choice(symbols)
    left, small = _whole(symbols, rng, depth + 1), rng.choice(_SMALL)
    right = rng.choice((small, small, rng.choice(symbols)))
    formulas = (
        Formula("%", left, rng.choice((right, right, -small))),
        Formula("//", left, rng.choice((right, right, -small))),
        Formula("-", left, right),
        Formula("-", right, left),
        Formula("*", left, right),
        Formula("+", left, right),
        Formula("**", left, 2),
        Formula("**", -1, Formula("%", left, 4)),
        Formula("min", left, right),
        Formula("max", left, right),
        Formula("round", Formula("/", left, rng.choice((2, 2, 4, 3))), None),
    )
    return rng.choice(formulas)


def _value(whole: Any, symbols: Sequence[Any], rng: random.Random, fraction: Parameter, parameters: bool) -> Any:
    """`whole` itself, or a float, a bool or a large integer that follows from it."""
    formulas = [
        *[whole] * 7,
        *[Formula(rng.choice(_COMPARISONS), whole, rng.choice((*_SMALL, *symbols)))] * 2,
        Formula("/", whole, rng.choice(_SMALL)),
        Formula("**", rng.choice(symbols), rng.choice((0.5, -0.5, -1))),
        Formula("%", whole, 2.5),
        Formula("*", whole, rng.choice((2**24 + 1, 2**31, 2**40))),
    ]
    if parameters:
        formulas += [
            Formula("round", fraction, None),
            Formula(rng.choice(("%", "//", "min", "max", "*")), fraction, rng.choice((2, 1.5, -2, whole))),
            Formula("**", fraction, rng.choice((2, 3, -1))),
            Formula(rng.choice(_COMPARISONS), fraction, rng.choice((1, 0.5, whole))),
        ]
    return rng.choice(formulas)
