"""Generators: everything that can be drawn for one operator or function, and how a draw is replayed."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from difftest.core import dtypes, literals, strides, tensors
from difftest.core.case import Call, Case, Function, Input, InputRef, as_steps, skeleton
from difftest.core.record import Record, TensorSpec
from difftest.semantics import operators, validity
from difftest.strategies import rules, steps
from difftest.strategies.choices import Choice, Choices, Rejected, Source
from difftest.strategies.draw import Scope

# The answers that give a case: all of them for its first step, and those that differ for each later one.
Answers = tuple[Mapping[str, Any], ...]
_FROM_RECORD = 35  # percent of draws
_WITH_GRADIENTS = 20


@dataclass(frozen=True, slots=True)
class Drawn:
    """A case, and the choices through which it can be reduced. A stored or user-made case has none."""

    op: str
    case: Case
    answers: Answers = ()
    choices: tuple[Mapping[str, Choice], ...] = ()


class Generator:
    def __init__(self, op: str, scope: Scope, records: Callable[[], Sequence[Record]] = tuple) -> None:
        self.op, self.scope, self.records = op, scope, records
        # Narrows the search, and so the reducer too.
        self.where: Callable[[Case], bool] | None = None
        # Rewrites each static case for a kernel with conventions of its own.
        self.adapt: Callable[[Case], Case] | None = None

    def dtypes(self) -> Sequence[torch.dtype]:
        """The main dtypes that it can draw."""
        return [dtype for dtype in rules.accepted_dtypes(self.op) if dtype in self.scope.dtypes]

    def call(self, choices: Choices, record: Record | None) -> Case:
        recorded = None if record is None else operators.bind(self.op, record.args, dict(record.kwargs))
        return rules.apply(self.op, choices, self.scope, rules.accepted_dtypes(self.op), recorded)

    def draw(self, source: Source) -> Drawn:
        """Raises `Rejected` now and then."""
        choices, record = Choices(source), None
        if choices.chance(_FROM_RECORD) and (records := self.records()):
            # Zero strides are rare among records, and are what the records are most wanted for.
            expanded = [r for r in records if _has_zero_stride(r)] if choices.chance(25) else []
            record = choices.one_of(expanded or records)
        case = self._static(choices, record)
        return Drawn(self.op, case, (choices.answers(),), (choices.made,))

    def extend(self, first: Drawn, rng: random.Random, count: int, wild: bool) -> Drawn:
        """Up to `count` steps in all, for a dynamic build. See `steps.vary` for `wild`."""
        cases, answers, made = [first.case], [*first.answers], [*first.choices]
        for edit in steps.vary(first.choices[0], rng, count * 2, wild):
            choices = Choices(given={**answers[0], **edit})
            try:
                case = self._static(choices, None)
            except Rejected:
                continue
            if len(cases) < count and case not in cases and skeleton(case) == skeleton(first.case):
                cases.append(case)
                answers.append(edit)
                made.append(choices.made)
        return Drawn(self.op, as_steps(cases), tuple(answers), tuple(made))

    def replay(self, answers: Answers) -> Drawn | None:
        """The case for edited answers, or None if they give none."""
        all_choices = [Choices(given={**answers[0], **edit}) for edit in ({}, *answers[1:])]
        try:
            cases = [self._static(choices, None) for choices in all_choices]
        except Rejected:
            return None
        if len({skeleton(case) for case in cases}) > 1:
            return None
        first, *later = (choices.answers() for choices in all_choices)
        edits = ({k: v for k, v in one.items() if repr(first.get(k)) != repr(v)} for one in later)
        return Drawn(self.op, as_steps(cases), (first, *edits), tuple(choices.made for choices in all_choices))

    def exactly(self, record: Record) -> Drawn:
        """A record at its own size. Its answers give the nearest case that the rule can make, to reduce from."""
        case = as_recorded(record, self.op)
        choices = Choices(faithful=True)
        try:
            self._static(choices, record)
        except Rejected:
            return Drawn(self.op, case)
        return Drawn(self.op, case, (choices.answers(),), (choices.made,))

    def _static(self, choices: Choices, record: Record | None) -> Case:
        case = self.call(choices, record)
        if self.where is not None and not self.where(case):
            raise Rejected("where= is false")
        if self.adapt is not None:
            return self.adapt(case)
        return self._with_gradients(case, choices) if self.scope.gradients else case

    def _with_gradients(self, case: Case, choices: Choices) -> Case:
        names = [item.name for item in case.inputs if item.dtype in dtypes.FLOATS]
        if not names or "backward" in self.op or any(item.extent > 2**26 for item in case.inputs):
            return case
        wanted = choices.make("requires_grad", "option", (False, True), lambda: choices.chance(_WITH_GRADIENTS), bool)
        if not wanted:
            return case
        if len(names) > 1:
            pool = ["all", "all", *names]
            only = choices.make(
                "gradient of",
                "option",
                pool,
                lambda: choices.one_of(pool),
                lambda v: v if v in pool else "all",
            )
            names = names if only == "all" else [only]
        if not _differentiable(case, names):
            names = [name for name in names if len(names) > 1 and _differentiable(case, [name])]
        return _requiring(case, names)


def _requiring(case: Case, names: Sequence[str]) -> Case:
    return case.with_inputs(lambda item: replace(item, requires_grad=item.name in names))


def _differentiable(case: Case, names: Sequence[str]) -> bool:
    """No schema says so: a loss's class weights and an in-place operand are floats too."""
    case = _requiring(case, names).dense()
    try:
        ones = validity.ones(case)
        with torch.enable_grad():
            results = tensors.flatten(operators.execute(case, tensors.place(case.inputs, ones).tensors, tensors.CPU))
            outputs = [result for result in results if isinstance(result, torch.Tensor) and result.requires_grad]
            torch.autograd.backward(outputs, [torch.ones_like(output) for output in outputs])
    except Exception:
        return False
    return bool(outputs)


def _has_zero_stride(record: Record) -> bool:
    specs = (leaf for leaf in literals.leaves(record.args) if isinstance(leaf, TensorSpec) and 0 in leaf.strides)
    return any("zero-stride" in strides.layouts(spec.sizes, spec.strides) for spec in specs)


def as_recorded(record: Record, target: str | Function) -> Case:
    inputs: list[Input] = []
    known = isinstance(target, str) and operators.exists(target)
    names = [item.name for item in operators.parameters(str(target))] if known else []

    def argument(name: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(argument(f"{name}{index}", item) for index, item in enumerate(value))
        if not isinstance(value, TensorSpec):
            return value
        inputs.append(Input(name, value.dtype, value.sizes, value.strides, 0, len(inputs)))
        return InputRef(len(inputs) - 1)

    args = tuple(argument(names[i] if i < len(names) else f"arg{i}", value) for i, value in enumerate(record.args))
    return Case.single(Call(target, args, tuple((k, argument(k, v)) for k, v in record.kwargs)), inputs)
