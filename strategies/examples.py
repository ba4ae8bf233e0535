"""Cases generalised from examples, for an operator or function that has no rule."""

import functools
import inspect
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from difftest.core import dtypes
from difftest.core.case import Call, Case, Function, Input, InputRef, Values
from difftest.core.errors import UsageError
from difftest.core.record import Record, TensorSpec
from difftest.core.runtime import objects, tensors
from difftest.core.text import literals
from difftest.semantics import operators
from difftest.strategies import scalars
from difftest.strategies.choices import Choices, Rejected
from difftest.strategies.draw import Draw, Scope
from difftest.strategies.generators import Drawn, Generator, as_recorded
from difftest.strategies.tensor.values import holds_targets

_log = logging.getLogger(__name__)
# A size that is this many times another is taken to be derived from it: a head and its half, fused Q, K and V.
_RATIOS = (2, 3, 4)
# Arguments with these names hold dimensions, so a small integer in them is not a size.
_DIMENSIONS = {word + ending for word in ("dim", "axis", "axes") for ending in ("", "s", "0", "1")}
# No input grows past this or the example's largest, unless `max_elements=` says so. Tied sizes multiply.
_MOST_ELEMENTS = 2**20


def case_of(
    target: str | Function, args: Sequence[Any], kwargs: Mapping[str, Any], opened: bool = False
) -> tuple[Case, Values]:
    """The case and values of exactly this call. With `opened`, tensors inside dicts and objects are inputs too."""
    named: list[tuple[str, torch.Tensor]] = []

    def argument(name: str, value: Any) -> Any:
        if type(value) in (tuple, list, torch.Size):
            return tuple(argument(f"{name}{index}", item) for index, item in enumerate(value))
        if not isinstance(value, torch.Tensor):
            if not (opened and (found := objects.Template.of(value))):
                return value
            return found[0], *(argument(objects.name_of((f".{name}", *path)), t) for path, t in found[1].items())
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
    """The names of the target's positional parameters. A `count` cuts them or pads them with made-up names."""
    if isinstance(target, str):
        names = [item.name for item in operators.parameters(target) if not item.keyword_only]
    else:
        function = target.callable.forward if isinstance(target.callable, torch.nn.Module) else target.callable
        try:
            parameters = inspect.signature(function).parameters.values()
            names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        except (TypeError, ValueError):
            _log.debug("%s has no signature", target, exc_info=True)
            names = []
    if count is None:
        return names
    return [names[index] if index < len(names) else f"arg{index}" for index in range(count)]


def _bounded(item: Input, value: torch.Tensor) -> Input:
    whole = not dtypes.inexact(item.dtype) and item.dtype is not torch.bool and item.elements
    return replace(item, bounds=(int(value.long().min()), int(value.long().max()))) if whole else item


class FromExamples(Generator):
    """The generator for a target with no rule. It varies example calls, keeping equal sizes equal.

    Nothing ensures that a varied call is valid, so one that the reference rejects gets the verdict `invalid`.
    """

    def __init__(self, op: str, scope: Scope, examples: Callable[[], Sequence[Case]]) -> None:
        super().__init__(op, scope)
        self._examples = examples
        self.fixed_sizes: frozenset[int] = frozenset()  # those that a module's constructor has settled

    @classmethod
    def of_records(cls, op: str, scope: Scope, records: Callable[[], Sequence[Record]]) -> "FromExamples":
        generator = cls(op, scope, functools.cache(lambda: [as_recorded(record, op) for record in records()]))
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

    def _variables(self, case: Case) -> list[str]:
        """An argument that the examples keep constant while others require gradients, such as a table, needs none."""
        inputs = [item for example in self._examples() for item in example.inputs]
        every_argument = not any(item.requires_grad for item in inputs if item.state is None)
        shown = {item.name for item in inputs if item.requires_grad or (every_argument and item.state is None)}
        return [name for name in super()._variables(case) if name in shown]

    def call(self, choices: Choices, record: Record | None) -> Case:
        examples = self._examples()
        example = examples[choices.option("example", range(len(examples)), "example")]
        main = _main_dtype(example)
        accepted = list(dict.fromkeys([main, *(dtypes.FLOATS if main in dtypes.FLOATS else ())]))
        from_example = choices.faithful or choices.chance(40)
        specs = {item.name: TensorSpec(item.dtype, item.sizes, item.strides) for item in example.inputs}
        d = Draw(self.op, choices, self.scope, accepted, specs if from_example else None)
        d.written = {item.name for item in example.inputs if item.blank or item.name in self.scope.written}
        sizes = _sizes(d, example, from_example, self.fixed_sizes)
        for item in example.inputs:
            if item.state:
                dtype = d.dtype if item.dtype is main else item.dtype
                d.inputs.append(replace(item, dtype=dtype, requires_grad=False))
                continue
            d.tensor(item.name, [sizes[size] for size in item.sizes], d.dtype if item.dtype is main else item.dtype)
            d.inputs[-1] = replace(d.inputs[-1], bounds=_bounds(item, sizes), blank=item.blank)
        most = self.scope.limits.max_elements or max(_MOST_ELEMENTS, example.elements)
        if any(item.elements > most for item in d.inputs if item.state is None):
            raise Rejected("an input is too large")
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
            is_size = name not in _DIMENSIONS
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


def _sizes(d: Draw, example: Case, hinted: bool, fixed: frozenset[int]) -> dict[int, int]:
    """The new size for each of the example's."""
    new = {0: 0, 1: 1}
    new |= {size: size for item in example.inputs if item.state for size in item.sizes}
    given = {size for item in example.inputs if item.state is None for size in item.sizes} - {0, 1}
    new |= {size: d.size(f"size {size}", size, size) for size in sorted(given & fixed)}
    old = sorted(given - fixed)
    # Sizes that stand side by side in one tensor are free of each other.
    beside = [set(item.sizes) for item in example.inputs]
    bases = {n: [b for b in old if n / b in _RATIOS and not any({n, b} <= group for group in beside)] for n in old}
    # The size that is drawn first has the most room, and an example's largest is the likeliest to be wide in a model.
    widest = [n for n in old if not bases[n]][-1:] if d.choices.lean.scale != "small" and d.choices.chance(70) else []
    for size in dict.fromkeys((*widest, *old)):
        if bases[size] and not d.flag(f"size {size} is free", 10):
            ratio = size // bases[size][-1]
            # Such a ratio is often a count, like the heads in a group, which need not be a power of two.
            new[size] = new[bases[size][-1]] * d.number(f"size {size} ratio", [*[ratio] * 16, 1, 3, 5, 7])
        else:
            new[size] = d.size(f"size {size}", recorded=size if hinted else None)
    return new


def _bounds(item: Input, sizes: Mapping[int, int]) -> tuple[int, int] | None:
    """Integers that stay below one of the example's sizes are taken to index it."""
    if dtypes.inexact(item.dtype) or item.dtype is torch.bool:
        return None
    low, high = item.bounds or (0, 1)  # a recording holds no values
    indexed = [new for old, new in sizes.items() if old > max(high, 1)]
    if (low < 0 and not holds_targets(item)) or not indexed:
        return low, high
    return min(low, max(min(indexed) - 1, 0)), max(min(indexed) - 1, 0)
