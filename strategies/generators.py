"""Generators: everything that can be drawn for one operator or function, and how a draw is replayed."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from difftest.core import dtypes, literals, strides, tensors
from difftest.core.case import Call, Case, Function, Input, InputRef, as_steps, skeleton
from difftest.core.record import Record, TensorSpec
from difftest.semantics import operators, validity
from difftest.strategies import rules, steps, symbols
from difftest.strategies.choices import Choice, Choices, Rejected, Source, changes
from difftest.strategies.draw import Scope

# The answers that give a case: all of them for its first step, and those that differ for each later one.
Answers = tuple[Mapping[str, Any], ...]
_FROM_RECORD = 35  # percent of draws
_WITH_GRADIENTS = 20
# The choices that a dynamic case makes as a whole, with their kinds.
_STYLE = {"names dimensions": "option", "derives numbers": "option", "witnesses": "witnesses"}


@dataclass(frozen=True, slots=True)
class Drawn:
    """A case, and the choices through which it can be reduced. A stored or user-made case has none."""

    op: str
    case: Case
    answers: Answers = ()
    choices: tuple[Mapping[str, Choice], ...] = ()
    # Only as it is first drawn: a program's calls one by one, and the sizes that its record marks as dynamic.
    parts: tuple[Case, ...] = ()
    marked: frozenset[int] = frozenset()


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
        marked = frozenset(_marked(record, case) if record else ())
        return Drawn(self.op, case, (choices.answers(),), (choices.made,), choices.parts, marked)

    def extend(self, first: Drawn, rng: random.Random, count: int, wild: bool, scalars: bool = True) -> Drawn:
        """Up to `count` steps in all, for a dynamic build that may take `scalars`. See `steps.vary` for `wild`."""
        related = steps.related_numbers(first.choices[0], rng) if wild and scalars else {}
        start = {**first.answers[0], **steps.relate(first.answers[0], related)}
        free = steps.free_sizes(first.choices[0], first.marked, rng, wild)
        varied = steps.vary(first.choices[0], free, rng, count * 2, wild, scalars)
        edits = [{}, *(edit | steps.relate(start | edit, related) for edit in varied)]
        found: dict[Case, Choices] = {}
        for edit in {repr(edit): edit for edit in edits}.values():
            if len(found) < count and (step := self._step(start | edit, next(iter(found), None))):
                found.setdefault(*step)
        if found and not scalars:  # only the steps whose numbers all follow from sizes
            numbers = [step.scalars for step in symbols.derive_numbers(as_steps(list(found))).steps]
            found = {case: one for (case, one), own in zip(found.items(), numbers, strict=True) if own == numbers[0]}
        if len(found) < 2:
            return first
        joined = as_steps(list(found))
        style: dict[str, Any] = {"names dimensions": bool(first.marked) or rng.random() < 0.5}
        style["derives numbers"] = rng.random() < 0.8 or bool(related) or not scalars
        # Two steps that differ much keep the case's symbols alive once the reducer has dropped the others.
        answers = [choices.answers() for choices in found.values()]
        far = max((changes(answers[0], one) for one in answers), key=len)
        style["witnesses"] = ({name: value for name, value in answers[0].items() if name in far}, far)
        return replace(self._drawn(joined, list(found.values()), style), parts=first.parts)

    def replay(self, answers: Answers) -> Drawn | None:
        """The case for edited answers, or None if they give none."""
        first = self._step(answers[0], None)
        found = [first, *(first and self._step({**answers[0], **edit}, first[0]) for edit in answers[1:])]
        if first is None or not all(found):
            return None
        style = {name: answers[0][name] for name in _STYLE if name in answers[0]}
        unrun = (self._step({**answers[0], **edit}, first[0]) for edit in style.get("witnesses", ()))
        joined = as_steps([step[0] for step in (*found, *unrun) if step])
        return self._drawn(joined, [step[1] for step in found if step], style)

    def _step(self, answers: Mapping[str, Any], like: Case | None) -> tuple[Case, Choices] | None:
        choices = Choices(given=answers)
        try:
            case = self._static(choices, None)
        except Rejected:
            return None
        return (case, choices) if like is None or skeleton(case) == skeleton(like) else None

    def _drawn(self, case: Case, run: Sequence[Choices], style: Mapping[str, Any]) -> Drawn:
        """`case` may have steps beyond those that are `run`, which only show what varies."""
        case = symbols.derive_numbers(case) if style.get("derives numbers") else case
        case = symbols.name_dimensions(case) if style.get("names dimensions") else case
        run[0].made |= {name: Choice(_STYLE[name], value, (False, True)) for name, value in style.items()}
        first, *later = (choices.answers() for choices in run)
        answers = (first, *(changes(first, one) for one in later))
        return Drawn(self.op, replace(case, steps=case.steps[: len(run)]), answers, tuple(one.made for one in run))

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


def _marked(record: Record, case: Case) -> Iterator[int]:
    """The sizes that were drawn for the record's dynamic dimensions."""
    specs = (leaf for leaf in literals.leaves(record.args) if isinstance(leaf, TensorSpec))
    for spec, item in zip(specs, case.inputs, strict=False):
        yield from (item.sizes[dim] for dim in spec.dynamic if len(spec.sizes) == len(item.sizes))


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
