"""`derivatives=`: what it makes of a search's scope, and the further checks of one call that it asks for."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import torch

from difftest.backends import Backend
from difftest.core import strides, transform
from difftest.core.case import Case, Values
from difftest.core.errors import UsageError, first_line
from difftest.core.runtime.children import logged
from difftest.core.summary import Tally
from difftest.core.transform import BACKWARD, MODES
from difftest.core.verdict import Verdict
from difftest.semantics.derivatives import dependence
from difftest.strategies import transforms
from difftest.strategies.draw import Scope

_log = logging.getLogger(__name__)
# The percentage of a search's cases that have a transform, if the backward is asked for as well and if it is not.
_BESIDE_BACKWARD, _ALONE = 50, 100
_MOST_BACKWARD = 0.75  # the rest are left for inference, which may take another path


class NotDifferentiable(Exception):
    """A call has nothing that a transform could differentiate. The text says why."""


def scoped(scope: Scope, given: str | Iterable[str] | None, backend: Backend) -> Scope:
    """The scope that draws the derivatives which a user named, in each way that the backend offers."""
    if given is None:
        return scope
    names = transform.asked(given)
    if names and not scope.gradients:
        raise UsageError("gradients=False judges no derivative, so it cannot go with derivatives=")
    modes = transform.modes_for(names, backend.traits.transforms)
    share = _BESIDE_BACKWARD if BACKWARD in names else _ALONE
    return replace(scope, derivatives=names, transforms=modes, with_transforms=share)


def share_with_backward(scope: Scope, usual: float | None) -> float | None:
    """The share of a planner's cases that require gradients. All the others get a transform, if there are any."""
    if scope.derivatives is None:
        return usual
    return min(1 / (1 + len(scope.transforms)), _MOST_BACKWARD) if scope.backward else 0.0


def _others(scope: Scope) -> list[str]:
    return [name for name in scope.derivatives or () if name != BACKWARD]


def gaps(judged: Tally, scope: Scope, backend: Backend, title: str) -> Iterator[str]:
    """A sentence for each forward-mode or second derivative that a search was asked for and never judged."""
    for name in _others(scope):
        if ("judged", name) not in judged.exercised:
            reasons = (note for note, _ in judged.notes.most_common() if note.startswith(("unsupported", "undecided")))
            why = _not_offered(name, backend) or next(reasons, "no call has one").split(": ", 1)[-1]
            yield f"no {name} derivative was judged of {title}: {why}"


def _not_offered(name: str, backend: Backend) -> str:
    offered = transform.modes_for([name], backend.traits.transforms)
    return "" if offered else f"{backend.name} offers no {name} derivative"


def without_gradients(case: Case) -> Case:
    return case.with_inputs(lambda item: replace(item, requires_grad=False))


def variables(case: Case) -> list[int]:
    """The inputs that require gradients, and all floating-point arguments if none of those does."""
    every = not any(item.requires_grad for item in case.inputs if item.state is None)
    floats = ((index, item) for index, item in enumerate(case.inputs) if item.dtype in dependence.DTYPES)
    return [index for index, item in floats if item.requires_grad or (every and item.state is None)]


def with_gradients(case: Case, values: Values, device: torch.device) -> Case:
    """A user's call whose backward was asked for by name, and so needs no argument to be marked."""
    chosen = {case.inputs[index].name for index in variables(case)}
    with logged(Exception):  # eager cannot differentiate by them all
        dependence.of(case, values, variables(case), device)
        return case.with_inputs(lambda item: replace(item, requires_grad=item.name in chosen))
    return case


def cases(case: Case, values: Values, scope: Scope, device: torch.device) -> list[Case]:
    """A user's call in each of the scope's modes, for each of its results. Raises `NotDifferentiable`."""
    chosen = [index for index in variables(case) if scope.differentiates(case.inputs[index].name)]
    case = without_gradients(case)
    if len(case.calls) > 1:
        raise NotDifferentiable("it writes its results into buffers")
    inputs = list(case.inputs)
    for index in chosen:
        if not transforms.own_elements(case, index):
            inputs[index] = replace(inputs[index], strides=strides.dense(inputs[index].sizes), offset=0)
            inputs[index] = replace(inputs[index], storage=len(inputs) + index)
    case = Case.single(case.calls[0], inputs)
    try:
        found = dependence.of(case, values, chosen, device)
    except Exception as error:
        _log.debug("eager cannot differentiate %s", case.ops, exc_info=True)
        raise NotDifferentiable(first_line(error)) from error
    if found.random or found.writes:
        raise NotDifferentiable("it draws random numbers" if found.random else "it changes its arguments")
    if not found.inputs:
        raise NotDifferentiable("none of its results can be differentiated")
    every = (one for mode in scope.transforms for one in transforms.candidates(case, found, mode))
    return [replace(case, transform=one) for one in every]


def of_call(
    plain: Verdict,
    case: Case,
    values: Values,
    scope: Scope,
    backend: Backend,
    device: torch.device,
    judge: Callable[[Case, Values], Verdict],
) -> Verdict:
    """The verdict on a call and its other derivatives, given that on its values and its backward.

    A pass needs each derivative judged in at least one mode. The modes that torch lacks are then only noted.
    """
    names = _others(scope)
    if not names or plain.status not in ("pass", "undecided"):
        return plain
    try:
        transformed = cases(case, values, scope, device) if scope.transforms else []
    except NotDifferentiable as why:
        return Verdict("unsupported", message=f"no {names[0]} derivative can be taken: {why}", notes=plain.notes)
    found: dict[str, list[Verdict]] = {name: [] for name in names}
    notes = list(plain.notes)
    for one in transformed:
        assert one.transform is not None
        verdict, mode = judge(one, values), MODES[one.transform.name]
        if verdict.status == "fail":
            return verdict
        found[mode.derivative].append(verdict)
        notes += verdict.notes if verdict else [f"not judged in {mode.words}: {verdict.message}"]
    for name, verdicts in found.items():
        undecided = [verdict for verdict in verdicts if verdict.status == "undecided"]
        if undecided or not any(verdicts):
            lacking = Verdict("unsupported", message=_not_offered(name, backend))
            return replace([*undecided, *verdicts, lacking][0], notes=plain.notes)
    passes = [verdict for verdicts in found.values() for verdict in verdicts if verdict]
    rows = {row.label: row for verdict in (*passes, plain) for row in verdict.accuracy}
    ordered = (*plain.accuracy, *(row for row in rows.values() if row not in plain.accuracy))
    excused = max(verdict.excused for verdict in (plain, *passes))
    return replace(plain, accuracy=ordered, notes=tuple(dict.fromkeys(notes)), excused=excused)
