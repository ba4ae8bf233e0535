"""Generators: everything that can be drawn for one operator or function, and how a draw is replayed."""

import copy
import logging
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from difftest.core import dtypes, strides
from difftest.core.case import Call, Case, Function, Input, InputRef, as_steps, skeleton
from difftest.core.record import Record, TensorSpec
from difftest.core.runtime import tensors
from difftest.core.text import literals
from difftest.semantics import operators, validity
from difftest.strategies import rules, steps, symbols, transforms, violations
from difftest.strategies.choices import Choice, Choices, Kind, Rejected, Source, changes
from difftest.strategies.draw import Scope
from difftest.strategies.tensor.limits import Limits, WrongSize

_log = logging.getLogger(__name__)
# The answers that give a case: all of them for its first step, and those that differ for each later one.
Answers = tuple[Mapping[str, Any], ...]
_FROM_RECORD = 35  # percent of draws
_WITH_GRADIENTS = 20
_MOST_MENDED = 12  # sizes of one call that are moved to what `sizes=` allows
# The choices that a dynamic case makes as a whole, with their kinds.
_STYLE: dict[str, Kind] = {"names dimensions": "option", "derives numbers": "option", "witnesses": "witnesses"}


@dataclass(frozen=True, slots=True)
class Drawn:
    """A generator's case, with the choices that the reducer edits. A stored or user-made case has no choices."""

    op: str
    case: Case
    answers: Answers = ()
    choices: tuple[Mapping[str, Choice], ...] = ()
    # A replay loses these two: a program's calls one by one, and the sizes that its record marks as dynamic.
    parts: tuple[Case, ...] = ()
    marked: frozenset[int] = frozenset()


class Generator:
    """Draws one operator's cases from its rule. `catalogue` makes it, the sampler draws and the reducer replays."""

    def __init__(self, op: str, scope: Scope, records: Callable[[], Sequence[Record]] = tuple) -> None:
        self.op, self.scope, self.records = op, scope, records
        # A filter on cases, which applies to the reducer's too.
        self.where: Callable[[Case], bool] | None = None
        # Rewrites each static case for a kernel with conventions of its own.
        self.adapt: Callable[[Case], Case] | None = None
        # Puts each static case into a context.
        self.surround: Callable[[Case, Choices], Case] | None = None
        self.with_gradients = _WITH_GRADIENTS  # percent of draws

    def dtypes(self) -> Sequence[torch.dtype]:
        """The main dtypes that it can draw."""
        return [dtype for dtype in rules.accepted_in(self.scope, self.op) if dtype in self.scope.dtypes]

    def call(self, choices: Choices, record: Record | None) -> Case:
        recorded = None if record is None else operators.bind(self.op, record.args, dict(record.kwargs))
        return rules.apply(self.op, choices, self.scope, rules.accepted_in(self.scope, self.op), recorded)

    def draw(self, source: Source) -> Drawn:
        """Draws a static case, or raises `Rejected` if the choices lead to none."""
        choices = Choices(source)
        record = self._record(choices)
        case = self._static(choices, record)
        marked = frozenset(_marked(record, case) if record else ())
        return Drawn(self.op, case, (choices.answers(),), (choices.made,), choices.parts, marked)

    def _record(self, choices: Choices) -> Record | None:
        if not (choices.chance(_FROM_RECORD) and (records := self.records())):
            return None
        # Zero strides are rare among records, and are what the records are most wanted for.
        return choices.one_of((self._expanded if choices.chance(25) else []) or records)

    @cached_property
    def _expanded(self) -> list[Record]:
        return [record for record in self.records() if _has_zero_stride(record)]

    def propose(self, choices: Choices) -> Drawn | None:
        """Only the call of a draw, which costs no run of eager. `replay` makes the whole case of its answers."""
        try:
            case = self._allowed_call(choices, self._record(choices))
        except Rejected:  # routine: a draw may lead to no valid call
            return None
        return Drawn(self.op, case, (choices.answers(),), (choices.made,))

    def unlimited(self, answers: Mapping[str, Any]) -> Case:
        """The call for these answers, whatever `where=` and `sizes=` say of it."""
        free = copy.copy(self)
        free.scope = replace(self.scope, limits=Limits())
        return free.call(Choices(given=answers), None)

    def _allowed_call(self, choices: Choices, record: Record | None) -> Case:
        for _ in range(_MOST_MENDED):
            try:
                case = self.call(choices, record)
            except WrongSize as wrong:
                choices.given = {**choices.given, **choices.answers(), **wrong.mended(choices.made)}
                choices.made.clear()
                continue
            if self.where is not None and not self.where(case):
                raise Rejected("where= is false")
            return case
        raise Rejected("sizes= is not met")

    def extend(self, first: Drawn, rng: random.Random, count: int, wild: bool, scalars: bool = True) -> Drawn:
        """Adds steps for a dynamic build, up to `count` in all. See `steps.vary` for `wild` and `scalars`."""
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
            found = {case: found[case] for case, own in zip(found, numbers, strict=True) if own == numbers[0]}
        if len(found) < 2:
            return first
        joined = as_steps(list(found))
        style: dict[str, Any] = {"names dimensions": bool(first.marked) or rng.random() < 0.5}
        style["derives numbers"] = rng.random() < 0.8 or bool(related) or not scalars
        # Two steps that differ much keep the case's symbols alive once the reducer has dropped the others.
        answers = [choices.answers() for choices in found.values()]
        far = max((changes(answers[0], other) for other in answers), key=len)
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
        """Finishes a dynamic case. Its steps beyond those in `run` only show what varies, and are dropped."""
        case = symbols.derive_numbers(case) if style.get("derives numbers") else case
        case = symbols.name_dimensions(case) if style.get("names dimensions") else case
        run[0].made |= {name: Choice(_STYLE[name], value, (False, True)) for name, value in style.items()}
        first, *later = (choices.answers() for choices in run)
        answers = (first, *(changes(first, step) for step in later))
        return Drawn(self.op, replace(case, steps=case.steps[: len(run)]), answers, tuple(step.made for step in run))

    def exactly(self, record: Record) -> Drawn:
        """A record at its own size. Its answers give the nearest case that the rule can make, to reduce from."""
        case = as_recorded(record, self.op)
        choices = Choices(faithful=True)
        try:
            self._static(choices, record)
        except Rejected:
            _log.debug("no case of the rule is near a record of %s", self.op, exc_info=True)
            return Drawn(self.op, case)
        return Drawn(self.op, case, (choices.answers(),), (choices.made,))

    def _static(self, choices: Choices, record: Record | None) -> Case:
        case = self._allowed_call(choices, record)
        if change := choices.given.get(violations.ANSWER):
            return violations.apply(self.adapt(case) if self.adapt else case, choices.bind(violations.ANSWER, change))
        if self.adapt is not None:
            return self.adapt(case)
        case = self._with_gradients(case, choices) if self.scope.backward else case
        if self.scope.gradients and self.scope.transforms and len(case.calls) == 1 and not case.requires_grad:
            case = transforms.add(case, self._variables(case), choices, self.scope)
        return self.surround(case, choices) if self.surround else case

    def _variables(self, case: Case) -> list[str]:
        """The inputs whose gradients may be asked for."""
        floats = [item.name for item in case.inputs if item.dtype in dtypes.FLOATS]
        return [name for name in floats if self.scope.differentiates(name)]

    def _with_gradients(self, case: Case, choices: Choices) -> Case:
        names, needed = self._variables(case), choices.needs.gradients
        percent = self.with_gradients if needed is None else 100 * needed
        if not names or "backward" in self.op or any(item.extent > 2**26 for item in case.inputs):
            return case
        wanted = choices.make("requires_grad", "option", (False, True), lambda: choices.chance(percent), bool)
        if not wanted:
            return case
        if len(names) > 1:
            only = choices.option("gradient of", ["all"] if needed else ["all", "all", *names])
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
    """Tries a backward pass, since no schema says which floats have no gradient, as a loss's class weights do not."""
    case = _requiring(case, names).dense()
    try:
        if validity.traps(case, ones := validity.ones(case)):
            return False
        with torch.enable_grad():
            results = tensors.flatten(operators.execute(case, tensors.place(case.inputs, ones).tensors, tensors.CPU))
            outputs = [result for result in results if isinstance(result, torch.Tensor) and result.requires_grad]
            torch.autograd.backward(outputs, [torch.ones_like(output) for output in outputs])
    except Exception:
        _log.debug("%s has no gradient for %s", case.ops, names, exc_info=True)
        return False
    return bool(outputs)


def _has_zero_stride(record: Record) -> bool:
    specs = (leaf for leaf in literals.leaves(record.args) if isinstance(leaf, TensorSpec) and 0 in leaf.strides)
    return any("zero-stride" in strides.layouts(spec.sizes, spec.strides) for spec in specs)


def as_recorded(record: Record, target: str | Function) -> Case:
    """The case of exactly this record, as a call of `target`."""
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
