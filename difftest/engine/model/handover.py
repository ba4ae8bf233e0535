"""Gives a piece of a user's model a generator, from whose answers the reducer can shrink it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from difftest import corpus
from difftest.core import dtypes
from difftest.core.case import Call, Case, InputRef, ResultRef, Step, Values
from difftest.core.record import Record, TensorSpec
from difftest.semantics import operators
from difftest.strategies import catalogue, rules
from difftest.strategies.choices import Choices
from difftest.strategies.draw import Scope
from difftest.strategies.examples import FromExamples
from difftest.strategies.generators import Drawn, Generator
from difftest.strategies.program.programs import PROGRAMS, Programs
from difftest.strategies.program.wiring import input_name


def ways(case: Case, values: Values, scope: Scope) -> list[tuple[Generator, Drawn]]:
    """The generators to try, each with its nearest draw: the operators' rules, then one that only changes sizes."""
    found: list[tuple[Generator, Drawn]] = []
    if len(case.calls) > 1:
        op, case = PROGRAMS, _named(case, input_name)
        programs = Programs(scope, corpus.load(), len(case.calls))
        found.append((programs, programs.nearest(case)))
    else:
        op, case = case.ops[0], _named(case, lambda _, operand: operand)
        case = replace(case, outputs=(ResultRef(-1),))
        if rules.find(op) is not None:
            generator = catalogue.generator(op, corpus.load(), scope)
            near = generator.exactly(_record(case))
            if near.answers and case.requires_grad:
                near = generator.replay(({**near.answers[0], "requires_grad": True},)) or near
            found.append((generator, replace(near, case=case)))
    # Nothing but the user's own values says which integers are valid.
    inputs = (replace(item, bounds=_bounds(value)) for item, value in zip(case.inputs, values, strict=True))
    example = replace(case, steps=(Step(tuple(inputs)),))
    resized = _Resized(op, scope, lambda: [example])
    return [*(way for way in found if way[1].answers), (resized, replace(resized.own(0), case=case))]


def _bounds(value: torch.Tensor) -> tuple[int, int] | None:
    whole = value.numel() and not dtypes.inexact(value.dtype) and value.dtype is not torch.bool
    return (int(value.long().min()), int(value.long().max())) if whole else None


def _named(case: Case, name: Callable[[int, str], str]) -> Case:
    """The case with its inputs named as rules name them. The reducer carries values over by name."""
    names: dict[int, str] = {}
    for number, call in enumerate(case.calls):
        for operand, ref in operators.operands(call):
            if isinstance(ref, InputRef):
                names.setdefault(ref.index, name(number, operand))
    inputs = (replace(item, name=names.get(index, item.name)) for index, item in enumerate(case.inputs))
    return replace(case, steps=(Step(tuple(inputs)),))


def _record(case: Case) -> Record:
    specs = [TensorSpec(item.dtype, item.sizes, item.strides) for item in case.inputs]
    call = case.calls[0].map(lambda leaf: specs[leaf.index] if isinstance(leaf, InputRef) else leaf)
    return Record(case.ops[0], call.args, call.kwargs)


class _Resized(FromExamples):
    """Resizes an example of any number of calls. In later calls, a list's integers follow the sizes that they equal."""

    def call(self, choices: Choices, record: Record | None) -> Case:
        (example,), first = self._examples(), super().call(choices, record)
        pairs = zip(example.inputs, first.inputs, strict=True)
        sizes = {size: new for old, item in pairs for size, new in zip(old.sizes, item.sizes, strict=True)}

        def resized(value: Any) -> Any:
            return tuple(sizes.get(n, n) if type(n) is int else n for n in value) if type(value) is tuple else value

        later: Sequence[Call] = [replace(call, args=tuple(map(resized, call.args))) for call in example.calls[1:]]
        return Case((*first.calls, *later), first.steps, example.outputs)
