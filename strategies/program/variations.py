"""Changes one thing in a pattern. A rewrite goes wrong where it forgets to look at that thing."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import torch

from difftest.core import dtypes
from difftest.core.text import literals
from difftest.semantics import declarations, operators
from difftest.strategies.choices import Choices, Rejected
from difftest.strategies.program.sketch import Line, Sketch, Term, operator
from difftest.strategies.tensor import layouts

Change = Callable[[], object]
# Values for arguments that a pattern mostly leaves at their defaults.
_KEYWORDS: dict[str, tuple[Any, ...]] = {
    "alpha": (2, 0.5, -1, 0),
    "beta": (2, 0.5, 0),
    "approximate": ("tanh",),
    "correction": (0, 1, 2),
    "dtype": dtypes.FLOATS,
    "step": (2,),
    "dilation": ((2,),),
    "value": (1.5,),
    "eps": (0.5, 1e-12),
}
# Operators that take the same arguments, and that a careless match would mistake for each other.
_SIBLINGS = [
    [operator(name) for name in group.split()]
    for group in ("add sub", "mul div", "softmax log_softmax", "mean sum", "amax amin", "sqrt rsqrt", "cat stack")
]
# Each kind of change, as often as its weight.
KINDS = (*["dim"] * 3, *["flag", "keyword", "number", "broadcast", "dtype", "reader"] * 2, "order", "sibling", "layout")


class Variations:
    """Lists the changes of each kind that a sketch's lines allow, before those join the program."""

    def __init__(self, sketch: Sketch, choices: Choices) -> None:
        self._sketch, self._choices, self._pick = sketch, choices, choices.one_of
        self._lines = [*sketch.lines]
        self._inputs = [*dict.fromkeys(term for line in self._lines for term in line.terms() if term.is_new)]

    def change(self, kind: str) -> None:
        """Makes one change of this kind. It may leave a call that eager refuses."""
        if not (changes := [*getattr(self, f"_{kind}")()]):
            raise Rejected(f"the pattern has no {kind} to change")
        self._pick(changes)()

    def _arguments(self) -> Iterator[tuple[Line, str, Any]]:
        return ((line, name, value) for line in self._lines for name, value in line.named.items())

    def _set(self, line: Line, name: str, value: Any) -> Change:
        return partial(line.named.__setitem__, name, value)

    def _everywhere(self, name: str, old: Any, new: Any) -> Change:
        """People who write an argument one way write it so each time."""
        lines = [line for line in self._lines if name in line.named and line.named[name] == old]
        return partial(_set_each, "named", {line: line.named | {name: new} for line in lines})

    def _dim(self) -> Iterator[Change]:
        rank = max((len(term.sizes) for term in self._inputs), default=1)
        for line, name, value in self._arguments():
            other = self._pick([dim for dim in range(-rank, rank) if (dim,) != tuple(literals.leaves(value))])
            if name in ("dim", "dim0", "dim1") and isinstance(value, int):
                yield self._set(line, name, other)
                yield self._everywhere(name, value, other)
            elif name == "dims" and len(value) > 1:
                place = self._pick(range(len(value) - 1))
                yield self._set(line, name, (*value[:place], value[place + 1], value[place], *value[place + 2 :]))
            elif name in ("dim", "dims") and value:
                yield self._set(line, name, self._pick(((other,), (other,), (-2, -1))))
                yield self._everywhere(name, value, (other,))

    def _flag(self) -> Iterator[Change]:
        for line, name, value in self._arguments():
            # Dropout in training is random, and the other flags of a cast change no value.
            if isinstance(value, bool) and name in ("keepdim", "training") and not declarations.of(line.op).drops:
                yield self._set(line, name, not value)
                yield self._everywhere(name, value, not value)

    def _keyword(self) -> Iterator[Change]:
        for line, name, value in self._arguments():
            item = next(item for item in operators.parameters(line.op) if item.name == name)
            if name in _KEYWORDS and not item.required and not isinstance(value, Term):
                yield self._set(line, name, self._pick(_KEYWORDS[name]))
            elif item.type == "Optional[Tensor]" and name in ("weight", "bias") and value is not None:
                yield self._set(line, name, None)

    def _number(self) -> Iterator[Change]:
        for line, name, value in self._arguments():
            if type(value) not in (int, float) or name not in ("other", "exponent", "fill_value", "min", "max"):
                continue
            near = value * self._pick((1.01, 1.1, 0.5, 2)) if abs(value) < 1e4 else -1.0
            yield self._set(line, name, self._pick((near, near, -value, 1, 0)))
            if name == "other" and math.isfinite(value) and (source := self._pick(self._inputs or [None])):
                sizes = self._pick(((), (1,), source.sizes[-1:], (*source.sizes[:-1], 1)))
                yield self._set(line, name, self._sketch.input(sizes, source.kind))

    def _broadcast(self) -> Iterator[Change]:
        for term in self._inputs:
            sizes, dim = term.sizes, self._pick(range(len(term.sizes) or 1))
            longest = max((other.sizes for other in self._inputs), key=len)
            shapes = [(*sizes[:dim], 1, *sizes[dim + 1 :])] * 2 + [sizes[1:], (1, *sizes), (2, *sizes), (*sizes, 1)]
            yield partial(setattr, term, "sizes", self._pick([*shapes, longest]))
        # All inputs gain or lose a batch.
        yield partial(_set_each, "sizes", {term: term.sizes[1:] or term.sizes for term in self._inputs})
        yield partial(_set_each, "sizes", {term: (2, *term.sizes) for term in self._inputs})

    def _dtype(self) -> Iterator[Change]:
        wanted = (*dtypes.FLOATS, *dtypes.FLOATS, torch.int64, torch.int32, torch.bool)
        kinds = [dtype for dtype in wanted if dtype in self._sketch.growth.scope.dtypes]
        floats = [term for term in self._inputs if term.kind.is_floating_point]
        for term in floats:
            yield partial(setattr, term, "kind", self._pick(kinds))
        yield partial(_set_each, "kind", dict.fromkeys(floats, self._pick(kinds)))
        for line, name, value in self._arguments():
            if isinstance(value, torch.dtype):
                yield self._set(line, name, self._pick(dtypes.FLOATS))

    def _reader(self) -> Iterator[Change]:
        """An intermediate is also returned, read again, or written to once the pattern has read it."""
        for term in dict.fromkeys(term for line in self._lines for term in line.terms()):
            if term.line is not None:
                yield partial(setattr, term.line, "shown", True)
                yield partial(self._sketch.call, self._pick(("neg", "cos")), term)
            if self._choices.chance(40):
                yield partial(self._sketch.call, "mul_", term, 2)

    def _order(self) -> Iterator[Change]:
        for line, name, value in self._arguments():
            if name == "other" and isinstance(value, Term):
                yield partial(line.named.update, self=value, other=line.named["self"])
            elif name == "tensors" and len(value) > 1:
                yield self._set(line, name, self._pick((value[::-1], value[1:], (*value, value[0]), value[:-1])))

    def _sibling(self) -> Iterator[Change]:
        for line in self._lines:
            for op in (op for group in _SIBLINGS if line.op in group for op in group if op != line.op):
                if self._sketch.allows(op):
                    yield partial(setattr, line, "op", op)

    def _layout(self) -> Iterator[Change]:
        allowed = self._sketch.growth.scope.layouts & layouts.DISTINCT - {"contiguous"}
        for term in self._inputs:
            yield partial(setattr, term, "layout", layouts.draw(self._choices, len(term.sizes), allowed))


def _set_each(attribute: str, values: Mapping[Any, Any]) -> None:
    for thing, value in values.items():
        setattr(thing, attribute, value)
