"""The values that a trial's checks run on."""

import random
from dataclasses import replace

import torch

from difftest.core import dtypes
from difftest.core.case import Case, Values
from difftest.core.finding import Sample
from difftest.core.tolerances import Tolerances
from difftest.engine.execution.trials import ONES
from difftest.semantics import validity
from difftest.strategies.generators import Drawn
from difftest.strategies.tensor import distinct, values
from difftest.strategies.tensor.values import Recipe

_ROOM_FOR_SPECIAL = 8  # one in so many value sets can be spared for the edges of the dtype
_DERIVATIVE_SETS = 6  # each costs several times as much as a value set of a plain call
_MODERATE = 64.0  # the largest magnitude at which gradients are compared on values that no recipe made


def recipes(rng: random.Random, count: int) -> list[Recipe]:
    """Recipes for value sets. The first is ordinary, so that a fault that needs nothing special is reported as such."""
    classes = ["ordinary", *rng.sample(values.POOL * (count // len(values.POOL) + 1), count - 1)]
    if count >= _ROOM_FOR_SPECIAL and "special" not in classes:
        classes[-1] = "special"
    return [Recipe(value_class, rng.getrandbits(32)) for value_class in classes]


def for_derivatives(rng: random.Random, count: int) -> list[Recipe]:
    """Recipes for a case with a transform."""
    classes = ["ordinary", *rng.sample(values.DIFFERENTIABLE, min(count, _DERIVATIVE_SETS) - 1)]
    return [Recipe(value_class, rng.getrandbits(32)) for value_class in classes]


def make(case: Case, given: Recipe | Sample, tolerances: Tolerances) -> Sample:
    if case.violation and not (isinstance(given, Sample) and given.valid):
        return Sample(validity.plain(case))
    if isinstance(given, Sample):
        return given if given.valid else Sample(validity.conform(case, given.values), given.seed)
    if given == ONES:
        return Sample(validity.ones(case))
    if given.value_class == distinct.DISTINCT:
        return Sample(distinct.fill(case, given.seed), given.seed)
    filled = values.fill(case, given)
    if tolerances.values:
        pairs = zip(case.inputs, filled, strict=True)
        filled = validity.conform(case, tuple(v if item.blank else _allowed(v, tolerances, case) for item, v in pairs))
    return Sample(filled, given.seed)


def with_constants(case: Case, sample: Sample, built: Values) -> Sample:
    """The sample with the weights that the case was built with, which the build may have taken for constants."""
    constants = case.context.constants
    return replace(sample, values=tuple(built[i] if i in constants else v for i, v in enumerate(sample.values)))


def _allowed(value: torch.Tensor, tolerances: Tolerances, case: Case) -> torch.Tensor:
    """The tensor without the values that the user has ruled out."""
    if not dtypes.inexact(value.dtype):
        return value
    terms, wide = tolerances.terms(value.dtype, case.requires_grad), value.to(dtypes.wide(value.dtype))
    if terms.finite:
        wide = wide.nan_to_num(1.0, 2.0, -2.0)
    if terms.no_subnormals:
        parts = torch.view_as_real(wide) if wide.is_complex() else wide
        parts.masked_fill_(parts.abs() < dtypes.limits(value.dtype).tiny, 0)
    return wide.to(value.dtype)


def moderate(held: Values, given: Recipe | Sample) -> bool:
    """Whether the values are tame enough for gradients to be compared."""
    if isinstance(given, Recipe):
        return given == ONES or given.value_class in (*values.MODERATE, distinct.DISTINCT)
    floats = (value for value in held if value.dtype in dtypes.FLOATS and value.numel())
    return given.users or all(bool(value.abs().max() <= _MODERATE) for value in floats)


def up_to(drawn: Drawn, step: int) -> Drawn:
    """The case without the steps after this one."""
    if step == len(drawn.case.steps) - 1:
        return drawn
    case = replace(drawn.case, steps=drawn.case.steps[: step + 1])
    return Drawn(drawn.op, case, drawn.answers[: step + 1], drawn.choices[: step + 1])
