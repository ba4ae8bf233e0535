"""Lets a piece of a program be written as people write it, as in `(q @ k.transpose(-2, -1)).softmax(-1)`."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from difftest.core.case import Formula
from difftest.core.strides import Shape
from difftest.core.text import literals
from difftest.semantics import operators
from difftest.strategies.choices import Choices, Rejected
from difftest.strategies.program.growth import Growth, Held
from difftest.strategies.program.wiring import Item, Link, Node, Operand, Size
from difftest.strategies.tensor.layouts import Layout

# The overload that a method stands for, where that is not `default`.
_OVERLOADS = {
    name.partition(".")[0]: name
    for name in """
        add.Tensor add_.Tensor sub.Tensor sub_.Tensor mul.Tensor mul_.Tensor div.Tensor rsub.Scalar remainder.Scalar
        pow.Tensor_Scalar eq.Scalar ne.Scalar lt.Scalar gt.Scalar ge.Scalar transpose.int slice.Tensor select.int
        split.Tensor unbind.int squeeze.dim flatten.using_ints softmax.int log_softmax.int mean.dim sum.dim_IntList
        var.correction to.dtype where.self masked_fill.Scalar masked_fill_.Scalar index.Tensor fill_.Scalar
    """.split()  # noqa: SIM905
}


def operator(name: str) -> str:
    """`aten.add.Tensor` for `add`, and `aten.mul.Scalar` for `mul.Scalar`. A full name stays."""
    if name.count(".") == 2:
        return name
    return f"aten.{name}" if "." in name else f"aten.{_OVERLOADS.get(name, f'{name}.default')}"


@dataclass(eq=False)
class Term:
    """A tensor of a sketch: a new input, a result, or one that the program already holds. Its methods add lines."""

    sketch: "Sketch"
    link: Link | None = None  # known once the program has it
    # For a new input.
    sizes: Shape = ()
    kind: torch.dtype = torch.float32
    layout: Layout = field(default_factory=Layout)
    # For a result.
    line: "Line | None" = None
    item: int | None = None

    def __getattr__(self, name: str) -> Callable[..., "Term"]:
        if name.startswith("__"):
            raise AttributeError(name)
        return functools.partial(self.sketch.call, name, self)

    def __getitem__(self, item: int) -> "Term":
        """One of a call's several results."""
        return Term(self.sketch, line=self.line, item=item)

    def __add__(self, other: Any) -> "Term":
        return self.add(other)

    def __sub__(self, other: Any) -> "Term":
        return self.sub(other)

    def __mul__(self, other: Any) -> "Term":
        return self.mul(other)

    def __truediv__(self, other: Any) -> "Term":
        return self.div(other)

    def __matmul__(self, other: "Term") -> "Term":
        return self.matmul(other)

    def size(self, dim: int) -> "SizeOf":
        """A size as an argument, which follows the tensor when that is resized."""
        return SizeOf(self, dim)

    @property
    def is_new(self) -> bool:
        return self.line is None and self.link is None

    @property
    def shape(self) -> Shape:
        return self.sizes if self.is_new else tuple(self.held.tensor.shape)

    @property
    def dtype(self) -> torch.dtype:
        return self.kind if self.is_new else self.held.tensor.dtype

    @property
    def held(self) -> Held:
        """The real tensor. Asking for it adds the lines so far to the program."""
        if (found := self.sketch.growth.held.get(self.place)) is None:
            raise Rejected("a call gave fewer results than the sketch reads")
        return found

    @property
    def place(self) -> Link:
        if self.line is not None and self.line.number is None:
            self.sketch.flush()
        if self.line is not None and self.line.number is not None:
            return Link(self.line.number, item=self.item)
        assert self.link is not None
        return self.link


@dataclass(frozen=True, slots=True)
class SizeOf:
    """A size of a term. It becomes a `Size` when its line joins the program."""

    term: Term
    dim: int


@dataclass(frozen=True, slots=True)
class NumberIn:
    """The Python number that a line gave. It becomes an `Item` when its reader joins the program."""

    term: Term


@dataclass(eq=False)
class Line:
    """One call of a sketch, with every argument under its name."""

    op: str
    named: dict[str, Any]
    shown: bool = False
    by_caller: bool = False
    number: int | None = None  # of its node, once it has one

    def terms(self) -> list[Term]:
        return [leaf for leaf in literals.leaves([*self.named.values()]) if isinstance(leaf, Term)]


class Sketch:
    """Collects lines for a growing program. Until `flush` adds them, they can still be changed."""

    def __init__(self, growth: Growth, allowed: Collection[str], most_calls: int) -> None:
        self.growth, self.lines = growth, list[Line]()
        self._allowed, self._most_calls = allowed, most_calls

    @property
    def room(self) -> int:
        """How many more calls the program can take."""
        return self._most_calls - len(self.growth.calls) - sum(not line.by_caller for line in self.lines)

    def allows(self, op: str) -> bool:
        return op in self._allowed

    def input(self, sizes: Sequence[int], dtype: torch.dtype, layout: Layout | None = None) -> Term:
        return Term(self, sizes=tuple(sizes), kind=dtype, layout=layout or Layout())

    def call(self, name: str, *args: Any, **kwargs: Any) -> Term:
        op = operator(name)
        if not self.allows(op):
            raise Rejected(f"programs may not call {op}")
        named = operators.bind(op, args, kwargs)
        if "device" in named and not any(isinstance(arg, Term) for arg in args):
            named["device"] = literals.DEVICE
        self.lines.append(Line(op, {name: literals.map_leaves(lambda x: x, value) for name, value in named.items()}))
        return Term(self, line=self.lines[-1])

    def flush(self, least: int | None = None) -> None:
        """Adds the lines to the program, or raises `Rejected`. `least` is as in `Growth.add`, for the last line."""
        room, lines, self.lines = self.room, self.lines, []
        if room < 0:
            raise Rejected("too many calls")
        for line in lines:
            self._add(line, least if line is lines[-1] else None)

    def _add(self, line: Line, least: int | None) -> None:
        number, terms = len(self.growth.wiring), line.terms()
        main = next((term.dtype for term in terms if term.dtype is not torch.bool), None)
        answers: dict[str, Any] = {"main dtype": main or next((term.dtype for term in terms), None)}
        links: list[tuple[str, Link]] = []
        new: dict[Term, Link] = {}

        def operand(name: str, term: Term) -> Operand:
            if term.is_new and term not in new:
                new[term] = Link(number, name)
            else:
                links.append((name, new.get(term) or term.place))
            answers.update({f"{name} sizes": term.shape, f"{name} layout": term.layout})
            own = term.dtype is not answers["main dtype"] or name.startswith("ind")
            return Operand(name, term.dtype if own else None)

        def argument(leaf: Any) -> Any:
            if isinstance(leaf, Formula):
                return Formula(leaf.sign, argument(leaf.left), argument(leaf.right))
            if isinstance(leaf, NumberIn):
                return Item(leaf.term.place, 1)
            if not isinstance(leaf, SizeOf):
                return leaf
            term, shape = leaf.term, leaf.term.shape
            if not -len(shape) <= leaf.dim < len(shape):
                raise Rejected("there is no such size")
            if term.is_new and term not in new:
                return Size(Link(-1), leaf.dim, shape[leaf.dim])  # no call has brought that input in yet
            return Size(new.get(term) or term.place, leaf.dim, shape[leaf.dim])

        named: dict[str, Any] = {}
        for name, value in line.named.items():
            if isinstance(value, tuple):
                named[name] = tuple(operand(f"{name}{i}", x) if isinstance(x, Term) else x for i, x in enumerate(value))
            else:
                named[name] = operand(name, value) if isinstance(value, Term) else value
        arguments = tuple((name, literals.map_leaves(argument, value)) for name, value in named.items())
        node = Node(number, line.op, tuple(links), line.shown, arguments, written_out=True, by_caller=line.by_caller)
        self.growth.add(node, Choices(given=answers), least=least)
        line.number = number
        for term, link in new.items():
            term.link = link
