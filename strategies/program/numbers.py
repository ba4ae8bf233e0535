"""Works out the numbers among a program's arguments that follow from sizes, from its parameters or from values."""

from collections.abc import Mapping
from typing import Any

import torch

from difftest.core import dtypes
from difftest.core.case import ARITHMETIC, Call, Case, Formula, ResultRef, ScalarRef, SizeRef
from difftest.core.strides import Shape
from difftest.core.text import literals
from difftest.semantics import operators
from difftest.strategies.choices import Choices, Rejected, rejecting
from difftest.strategies.draw import UNBOUNDED
from difftest.strategies.program.wiring import Item, Link, Node, Parameter, Size

FLOAT_PARAMETERS = (0.5, 1.5, 2.5, 2.0, 0.25, 3.75, 7.0, -0.5, -1.5, -2.5)
_LARGEST = 2**62


class Numbers:
    """A `Growth` has one. For each call it asks first for the numbers, and then for how the program spells them."""

    def __init__(self) -> None:
        self.inputs: dict[Link, int] = {}  # each input's index
        self.items: dict[Link, tuple[ResultRef, int | float]] = {}  # the Python numbers that calls gave
        self.scalars: list[int | float] = []  # the program's parameters
        self._shapes: Mapping[Link, Shape] = {}

    def worked_out(self, part: Case, node: Node, shapes: Mapping[Link, Shape], choices: Choices) -> Case:
        """A call with the node's arguments in it, as plain numbers. `shapes` are those of the tensors so far."""
        self._shapes = shapes
        limits = _limits(part)

        def number(leaf: Any) -> Any:
            with rejecting("a formula has no value", ArithmeticError, TypeError, ValueError):
                value = self._value(leaf, choices)
            # What becomes of a number that its tensor's dtype cannot hold is left open.
            if _is_symbolic(leaf) and not (isinstance(value, int | float) and limits[0] <= value <= limits[1]):
                raise Rejected(f"{value} does not fit")
            return value

        return Case.single(_with_arguments(part.calls[0], node).map(number), part.inputs)

    def in_program(self, call: Call, node: Node, choices: Choices) -> Call:
        """The same call as the program holds it: whatever the function itself works out stays a formula."""

        def spelling(leaf: Any) -> Any:
            if isinstance(leaf, Formula) and _is_symbolic(leaf):
                sides = spelling(leaf.left), spelling(leaf.right)
                if not all(map(literals.is_literal, sides)):
                    return Formula(leaf.sign, *sides)
            if isinstance(leaf, Size) and leaf.symbolic and (place := self._place(leaf)) and place[0] in self.inputs:
                return SizeRef(self.inputs[place[0]], place[1])
            if isinstance(leaf, Parameter):
                self.scalars.append(self._value(leaf, choices))
                return ScalarRef(len(self.scalars) - 1)
            if isinstance(leaf, Item) and leaf.link in self.items:
                return self.items[leaf.link][0]
            return self._value(leaf, choices)

        return _with_arguments(call, node).map(spelling)

    def _value(self, leaf: Any, choices: Choices) -> Any:
        if isinstance(leaf, Formula):
            return ARITHMETIC[leaf.sign](self._value(leaf.left, choices), self._value(leaf.right, choices))
        if isinstance(leaf, Size):
            if place := self._place(leaf):
                return self._shapes[place[0]][place[1]]
            # As a choice, it still changes together with the sizes that it equals.
            return choices.make(f"size {leaf.drawn}", "size", (0, UNBOUNDED), lambda: leaf.drawn, int)
        if isinstance(leaf, Item):
            return self.items[leaf.link][1] if leaf.link in self.items else leaf.drawn
        if isinstance(leaf, Parameter):
            if isinstance(leaf.drawn, float):
                return choices.make(leaf.name, "number", FLOAT_PARAMETERS, lambda: leaf.drawn, float)
            return choices.make(leaf.name, "size", (0, UNBOUNDED), lambda: leaf.drawn, int)
        return leaf

    def _place(self, size: Size) -> tuple[Link, int] | None:
        """A size's tensor and dimension. A symbol whose input is gone takes another's, so that it stays a symbol."""
        if -len(shape := self._shapes.get(size.link, ())) <= size.dim < len(shape):
            return size.link, size.dim % len(shape)
        inputs = ((link, shape) for link, shape in self._shapes.items() if link.operand and size.symbolic)
        long = {(link, dim): n for link, shape in inputs for dim, n in enumerate(shape) if n > 1}
        return min(long, key=lambda place: long[place] != size.drawn, default=None)


def _is_symbolic(leaf: Any) -> bool:
    if isinstance(leaf, Formula):
        return _is_symbolic(leaf.left) or _is_symbolic(leaf.right)
    return isinstance(leaf, Parameter) or (isinstance(leaf, Size) and leaf.symbolic)


def _with_arguments(call: Call, node: Node) -> Call:
    if node.written_out:
        return call
    return operators.make_call(node.op, operators.named_arguments(call) | dict(node.arguments))


def _limits(part: Case) -> tuple[float, float]:
    """The range that all the dtypes of a call hold."""
    kinds = [*(item.dtype for item in part.inputs), *(x for x in part.calls[0].leaves() if isinstance(x, torch.dtype))]
    ends: list[Any] = [
        dtypes.limits(kind) if dtypes.inexact(kind) else torch.iinfo(kind) for kind in kinds if kind is not torch.bool
    ]
    return max([-_LARGEST, *(end.min for end in ends)]), min([_LARGEST, *(end.max for end in ends)])
