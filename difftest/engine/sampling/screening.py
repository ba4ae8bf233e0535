"""Screening: tries cases on `Backend.imitation()`, which costs far less than a build, to see which to build.

Nothing that it sees is reported or counted. A case that it picks is built and judged like any other.
"""

import random
from collections.abc import Callable, Sequence
from typing import Any

import torch

from difftest.backends.base import Backend, Imitation
from difftest.backends.builds import Job
from difftest.core import dtypes
from difftest.core.case import Case, Values
from difftest.core.outcome import Outcome
from difftest.core.runtime import tensors, watch
from difftest.core.runtime.children import logged
from difftest.core.runtime.watch import Watch
from difftest.core.tolerances import Tolerances
from difftest.core.traits import Traits
from difftest.core.triggers import Features
from difftest.engine.execution import samples
from difftest.engine.execution.batch_runner import BatchRunner
from difftest.engine.execution.heartbeat import Heartbeat
from difftest.engine.execution.trials import Trial
from difftest.semantics import features, operators, validity
from difftest.strategies.generators import Drawn
from difftest.strategies.tensor import values
from difftest.strategies.tensor.values import Recipe

_OTHER_CLASSES = 2
# A first look asks only whether the two differ by more than this many units in the last place of the largest element.
_ULPS = 16
# Gradients get no second look from the oracles, so they must differ by this share.
_PLAINLY = 0.03


class Screener:
    """Screens a sampler's draws. `interpret` runs PyTorch code with the backend's formulas in place of eager's."""

    def __init__(self, interpret: Imitation, tolerances: Tolerances) -> None:
        self._interpret, self._tolerances = interpret, tolerances
        self._batch_runner = BatchRunner(_Interpreted(interpret), tensors.CPU, tolerances, Heartbeat())
        # Says whether a failing check would only meet a finding that is already there.
        self.explained: Callable[[Case, Features], bool] = lambda case, found: False

    def suspects(self, drawn: Drawn, rng: random.Random) -> Recipe | None:
        """Values on which the backend's formulas get this case wrong."""
        case = drawn.case
        if case.transform:  # the imitation's formulas are the forward's
            return None
        classes = ("ordinary", "special", "ties", *rng.sample(values.VALUE_CLASSES, _OTHER_CLASSES))
        with logged(Exception):  # eager refuses the call, or the backend has no formula for it
            for recipe in (Recipe(value_class, rng.getrandbits(32)) for value_class in classes):
                held = samples.make(case, recipe, self._tolerances).values
                if validity.set_aside(case, held, may_crash=False) is not None:
                    continue
                if self._wrong(drawn, held, recipe) and not self.explained(case, features.of_check(case, held)):
                    return recipe
        return None

    def _wrong(self, drawn: Drawn, held: Values, recipe: Recipe) -> bool:
        gradients = drawn.case.requires_grad and recipe.value_class == "ordinary"
        theirs = _outcome(drawn.case, held, recipe.seed, gradients, self._interpret)
        eager = _outcome(drawn.case, held, recipe.seed, gradients, lambda work: work())
        if not all(map(_near, theirs.outputs, eager.outputs)):
            return any(result.failures for _, result in self._batch_runner.examine([Trial.of(drawn, [recipe])]))
        return not all(map(_roughly, theirs.gradients or (), eager.gradients or ()))


def _outcome(case: Case, held: Values, seed: int, gradients: bool, doing: Imitation) -> Outcome:
    seen = Watch(case, held, tensors.CPU)
    outcome = seen.outcome(doing(lambda: operators.execute(case, seen.tensors, tensors.CPU)))
    if gradients and (outputs := seen.differentiable()):
        upstream = {index: watch.upstream(output, seed) for index, output in outputs.items()}
        doing(lambda: watch.backward([(seen, outcome, upstream)]))
    return outcome


def _near(a: torch.Tensor | None, b: torch.Tensor | None) -> bool:
    if a is None or b is None or tensors.same_bits(a, b):
        return True
    if (a.dtype, a.shape) != (b.dtype, b.shape) or not dtypes.inexact(b.dtype):
        return False
    unit, wide = dtypes.unit(b.dtype), dtypes.wide(b.dtype)
    a, b = a.to(wide), b.to(wide)
    return torch.allclose(a, b, 0, _ULPS * unit * float(b.abs().nan_to_num(0, 0).max()), equal_nan=True)


def _roughly(a: torch.Tensor | None, b: torch.Tensor | None) -> bool:
    if a is None or b is None or not b.numel():
        return True
    return torch.allclose(a, b, 0, _PLAINLY * max(float(b.abs().nan_to_num(0, 0).max()), 1), equal_nan=True)


class _Interpreted(Backend):
    """Lets the oracles tell the differences that matter from ties, cancellation and undefined results."""

    name = "screening"
    traits = Traits(aliasing=False, gradients=False)

    def __init__(self, interpret: Imitation) -> None:
        self._interpret = interpret

    def build_one(self, job: Job, device: torch.device) -> Callable[..., Any]:
        function = job.function(device)
        return lambda *arguments: self._interpret(lambda: function(*arguments))

    def claims_gradients(self, outputs: Sequence[torch.Tensor]) -> bool:
        return False
