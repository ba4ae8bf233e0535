"""Draws the transform with which a case asks for a forward-mode or second derivative."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

from difftest.core.case import Case
from difftest.core.runtime import tensors
from difftest.core.transform import Transform
from difftest.semantics import declarations, operators, validity
from difftest.semantics.derivatives import dependence
from difftest.semantics.derivatives.dependence import Dependence
from difftest.strategies.choices import Choices
from difftest.strategies.draw import Scope

_log = logging.getLogger(__name__)
_MODE, _BY, _OF = "derivative mode", "derivative by", "derivative of"
# Differences run the forward dozens of times. A campaign tests formulas, which few elements show; a user who names
# derivatives may have a kernel for them, with tiles and tails.
_MOST_ELEMENTS, _MOST_IF_ASKED = 1 << 11, 1 << 16
_IF_OWN = 75  # percent of draws, for an operator whose derivatives are all that is special about it


def answers(mode: str, by: str, result: int) -> dict[str, object]:
    """The answers that ask for a mode, by the input of this name or by "all", of one result if there are so many."""
    return {_MODE: mode, _BY: by, _OF: result}


def own_elements(case: Case, index: int) -> bool:
    """Whether each element of an input can move alone. Autograd gives a tangent the layout of its input."""
    item = case.inputs[index]
    alone = sum(other.storage == item.storage for other in case.inputs) == 1
    return alone and not item.layouts & {"zero-stride", "overlapping"}


def candidates(case: Case, found: Dependence, mode: str) -> Iterator[Transform]:
    """A transform for each result that can be differentiated."""
    hermitian = declarations.of(case.calls[0].target).hermitian
    for output, inputs in () if found.random or found.writes else found.inputs.items():
        yield Transform(mode, inputs, output, hermitian)


def add(case: Case, names: Sequence[str], choices: Choices, scope: Scope) -> Case:
    """Some of the time, adds a transform by one or all of the named and the complex inputs."""
    op, declared = case.ops[0], declarations.of(case.calls[0].target)
    # A backward operator is differentiated in its forward's second derivative.
    if declared.backward or operators.is_in_place(op) or (declared.reads_layout and case != case.dense()):
        return case
    pool, share = ("", *scope.transforms), max(scope.with_transforms, _IF_OWN * declared.own_derivative)
    mode = choices.make(
        _MODE,
        "option",
        pool,
        lambda: choices.one_of(scope.transforms) if choices.chance(share) else "",
        lambda given: given if given in pool else "",
    )
    names = [*names, *(item.name for item in case.inputs if item.dtype.is_complex and scope.differentiates(item.name))]
    named = (index for index, item in enumerate(case.inputs) if item.name in names)
    variables = [index for index in named if own_elements(case, index) and case.inputs[index].elements]
    most = _MOST_IF_ASKED if scope.derivatives else _MOST_ELEMENTS
    if not (mode and variables) or any(item.extent > most for item in case.inputs if not item.state):
        return case
    if len(variables) > 1:
        only = choices.option(_BY, ["all", "all", *(case.inputs[index].name for index in variables)])
        variables = [index for index in variables if only in ("all", case.inputs[index].name)]
    found = _dependence(case, variables)
    if found is None and len(variables) > 1:  # no schema says which floats have no derivative
        found = _dependence(case, [index for index in variables if _dependence(case, [index])])
    options = list(candidates(case, found, mode)) if found else []
    if not options:
        return case
    place = choices.option(_OF, range(len(options))) if len(options) > 1 else 0
    return replace(case, transform=options[place])


def _dependence(case: Case, variables: Sequence[int]) -> Dependence | None:
    try:
        dense = case.dense()
        ones = validity.ones(dense)
        return None if validity.set_aside(dense, ones, False) else dependence.of(dense, ones, variables, tensors.CPU)
    except Exception:
        _log.debug("%s cannot be differentiated by its inputs %s", case.ops, variables, exc_info=True)
        return None
