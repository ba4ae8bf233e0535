"""Cases generalised from examples, for an operator or function that has no rule."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from difftest.core import dtypes, literals, tensors
from difftest.core.case import Call, Case, Function, Input, InputRef, Values
from difftest.core.errors import UsageError
from difftest.core.record import Record, TensorSpec
from difftest.semantics import operators
from difftest.strategies import scalars
from difftest.strategies.choices import Choices
from difftest.strategies.draw import Draw, Scope
from difftest.strategies.generators import Drawn, Generator, as_recorded

# A size that is this many times another is taken to be derived from it: a head and its half, fused Q, K and V.
_RATIOS = (2, 3, 4)
_DIMENSION_WORDS = ("dim", "axis", "axes")


def case_of(target: str | Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Case, Values]:
    """Exactly this call."""
    named: list[tuple[str, torch.Tensor]] = []

    def argument(name: str, value: Any) -> Any:
        if type(value) in (tuple, list, torch.Size):
            return tuple(argument(f"{name}{index}", item) for index, item in enumerate(value))
        if not isinstance(value, torch.Tensor):
            return value
        if value.layout is not torch.strided or value.is_quantized or value.is_meta:
            raise UsageError(f"{name} is a sparse, quantised or meta tensor; only strided ones can be inputs")
        if not any(value is tensor for _, tensor in named):
            named.append((name, value))
        return InputRef(next(index for index, (_, tensor) in enumerate(named) if tensor is value))

    names = positional_names(target, len(args))
    call = Call(target, tuple(map(argument, names, args)), tuple((k, argument(k, v)) for k, v in kwargs.items()))
    inputs, values = tensors.describe(named)
    return Case.single(call, [_bounded(item, value) for item, value in zip(inputs, values, strict=True)]), values


def positional_names(target: str | Function, count: int | None) -> list[str]:
    """Exactly `count` names, made up where the target does not tell; or with None, those that it tells."""
    if isinstance(target, str):
        names = [item.name for item in operators.parameters(target) if not item.keyword_only]
    else:
        function = target.callable.forward if isinstance(target.callable, torch.nn.Module) else target.callable
        try:
            parameters = inspect.signature(function).parameters.values()
            names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        except (TypeError, ValueError):  # a builtin
            names = []
    return [
        names[index] if index < len(names) else f"arg{index}" for index in range(len(names) if count is None else count)
    ]


def _bounded(item: Input, value: torch.Tensor) -> Input:
    whole = not dtypes.inexact(item.dtype) and item.dtype is not torch.bool and item.elements
    return replace(item, bounds=(int(value.long().min()), int(value.long().max()))) if whole else item


class FromExamples(Generator):
    """Each distinct size becomes a symbol. What the reference then rejects is `invalid`, as ever."""

    def __init__(self, op: str, scope: Scope, examples: Callable[[], Sequence[Case]]) -> None:
        super().__init__(op, scope)
        self._examples = examples

    @classmethod
    def of_records(cls, op: str, scope: Scope, records: Callable[[], Sequence[Record]]) -> "FromExamples":
        made: list[Case] = []

        def examples() -> Sequence[Case]:
            made[:] = made or [as_recorded(record, op) for record in records()]
            return made

        generator = cls(op, scope, examples)
        generator.records = records
        return generator

    def dtypes(self) -> Sequence[torch.dtype]:
        own = dict.fromkeys(_main_dtype(example) for example in self._examples())
        others = dtypes.FLOATS if any(dtype in dtypes.FLOATS for dtype in own) else ()
        return [dtype for dtype in dict.fromkeys((*own, *others)) if dtype in self.scope.dtypes]

    def exactly(self, record: Record) -> Drawn:
        return self.own(self.records().index(record))

    def own(self, index: int) -> Drawn:
        """An example as it was given, with the answers that reduce it."""
        case = self._examples()[index]
        choices = Choices(given={"example": index, "requires_grad": case.requires_grad}, faithful=True)
        called = self.call(choices, None)
        if case.requires_grad:  # or no smaller case would have gradients to get wrong
            self._with_gradients(called, choices)
        return Drawn(self.op, self.adapt(case) if self.adapt else case, (choices.answers(),), (choices.made,))

    def call(self, choices: Choices, record: Record | None) -> Case:
        examples = self._examples()
        indices = range(len(examples))
        example = examples[choices.make("example", "example", indices, lambda: choices.one_of(indices), int)]
        main = _main_dtype(example)
        accepted = list(dict.fromkeys([main, *(dtypes.FLOATS if main in dtypes.FLOATS else ())]))
        from_example = choices.faithful or choices.chance(40)
        specs = {item.name: TensorSpec(item.dtype, item.sizes, item.strides) for item in example.inputs}
        d = Draw(self.op, choices, self.scope, accepted, specs if from_example else None)
        d.written = {item.name for item in example.inputs if item.blank or item.name in self.scope.written}
        sizes = _sizes(d, example, from_example)
        for item in example.inputs:
            d.tensor(item.name, [sizes[size] for size in item.sizes], d.dtype if item.dtype is main else item.dtype)
            d.inputs[-1] = replace(d.inputs[-1], bounds=_bounds(item, sizes), blank=item.blank)
        call, rank = example.calls[0], max((len(item.sizes) for item in example.inputs), default=0)
        names = positional_names(call.target, len(call.args))

        def argument(name: str, value: Any) -> Any:
            if isinstance(value, bool) and not choices.faithful:
                return value != d.flag(f"other {name}", 30)
            if type(value) is float and not choices.faithful:
                # Nothing says what else is valid, so stay on the example's side of zero and of one.
                return d.number(name, [value] * 4 + [n for n in scalars.FRACTIONS if _side(n) == _side(value)])
            if value is main:
                return d.dtype
            is_size = not any(word == name or name in (f"{word}s", f"{word}0", f"{word}1") for word in _DIMENSION_WORDS)
            return literals.map_leaves(
                lambda n: sizes.get(n, n) if type(n) is int and (is_size or n >= rank) else n, value
            )

        kwargs = tuple((name, argument(name, value)) for name, value in call.kwargs)
        return Case.single(Call(call.target, tuple(map(argument, names, call.args)), kwargs), d.inputs)


def _side(number: float) -> tuple[bool, ...]:
    return number < 0, number == 0, abs(number) < 1


def _main_dtype(example: Case) -> torch.dtype:
    found = [item.dtype for item in example.inputs]
    return next((dtype for dtype in found if dtypes.inexact(dtype)), found[0] if found else torch.float32)


def _sizes(d: Draw, example: Case, hinted: bool) -> dict[int, int]:
    """The new size for each of the example's."""
    new = {0: 0, 1: 1}
    old = sorted({size for item in example.inputs for size in item.sizes} - {0, 1})
    # Sizes that stand side by side in one tensor are free of each other.
    beside = [set(item.sizes) for item in example.inputs]
    for size in old:
        bases = [b for b in old if size / b in _RATIOS and not any({size, b} <= group for group in beside)]
        if bases and not d.flag(f"size {size} is free", 10):
            new[size] = new[bases[-1]] * (size // bases[-1])
        else:
            new[size] = d.size(f"size {size}", recorded=size if hinted else None)
    return new


def _bounds(item: Input, sizes: Mapping[int, int]) -> tuple[int, int] | None:
    """Integers that stay below one of the example's sizes are taken to index it."""
    if dtypes.inexact(item.dtype) or item.dtype is torch.bool:
        return None
    low, high = item.bounds or (0, 1)  # a recording holds no values
    indexed = [new for old, new in sizes.items() if old > max(high, 1)]
    if low < 0 or not indexed:
        return low, high
    return min(low, max(min(indexed) - 1, 0)), max(min(indexed) - 1, 0)
