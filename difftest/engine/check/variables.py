"""`gradients=` with names: the arguments and weights that a check differentiates by."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from difftest.core import dtypes
from difftest.core.case import Case
from difftest.core.errors import UsageError, unknown
from difftest.engine.check.subjects import Subject
from difftest.strategies import examples
from difftest.strategies.draw import Scope


def split(gradients: bool | str | int | Iterable[str | int] | None) -> tuple[bool | None, Sequence[str | int]]:
    """Whether gradients are demanded, ruled out or left to the kernel; and the names that the user gave."""
    if gradients is None or isinstance(gradients, bool):
        return gradients, ()
    named = [gradients] if isinstance(gradients, str | int) else list(gradients)
    return bool(named), named


def names(subject: Subject, named: Sequence[str | int]) -> frozenset[str]:
    """The inputs' names for what the user named: positions, either side's parameters, or a module's weights."""
    theirs, found = subject.names(), set()
    for name in named:
        if isinstance(name, int) or name in theirs or name in subject.names(of_kernel=True):
            position = subject.position(name, "gradients")
            if position < 0 or (isinstance(subject.target, str) and position >= len(theirs)):
                raise UsageError(f"gradients= names argument {position}, which {subject.op} does not have")
            found.add(examples.positional_names(subject.target, position + 1)[position])
        elif isinstance(subject.target, str):
            raise unknown("argument in gradients=", name, theirs, f"{subject.op} takes {', '.join(theirs)}.")
        else:  # a keyword or a weight, which `only` looks for in the examples
            found.add(name)
    return frozenset(found)


def only(case: Case, scope: Scope) -> Case:
    """A user's example with gradients required of exactly the named inputs."""
    floats = [item.name for item in case.inputs if dtypes.inexact(item.dtype)]
    for name in sorted(scope.variables):
        if not any(map(replace(scope, variables=frozenset([name])).differentiates, floats)):
            advice = f"The example's floating-point tensors are {', '.join(floats) or 'none'}."
            raise unknown("tensor in gradients=", name, floats, advice)
    return case.with_inputs(lambda item: replace(item, requires_grad=item.name in filter(scope.differentiates, floats)))
