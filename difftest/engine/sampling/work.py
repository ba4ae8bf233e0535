"""An estimate of what a case would cost to judge, made without running it at a size that could exhaust memory.

A user's reference may make a square of a size, or loop over it. So the reference runs at three small values of the
case's largest size, and the count of what it computed is extrapolated as a quadratic.
"""

import logging
import math
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from difftest.core.case import Case
from difftest.core.runtime import internals, tensors
from difftest.semantics import operators, validity
from difftest.strategies import edits
from difftest.strategies.generators import Drawn, Generator
from difftest.strategies.tensor.sizes import LONG

_log = logging.getLogger(__name__)
# The probes are at one, two and three times this, which most kernels' demands of a size divide.
_STEP = 64
_ELEMENTS_A_CALL = 1000  # taping and replaying a call takes about as long as this many elements do


class _Counter(internals.DispatchMode):
    """Adds up the elements that operators return."""

    work = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.work += _ELEMENTS_A_CALL
        if not getattr(func, "is_view", False):
            self.work += sum(leaf.numel() for leaf in tensors.flatten(result) if isinstance(leaf, torch.Tensor))
        return result


def estimate(generator: Generator, drawn: Drawn, device: torch.device) -> float:
    """The elements that the case reads and computes."""
    largest = edits.largest(drawn.choices[0])
    try:
        if largest <= 3 * _STEP:
            return _measure(drawn.case, device)
        resized = (edits.with_largest(drawn.choices[0], _STEP * times) for times in (1, 2, 3))
        probes = (generator.unlimited({**drawn.answers[0], **edit}) for edit in resized)
        first, second, third = (_measure(case, device) for case in probes)
    except Exception:
        _log.debug("the work of a call of %s is not known", drawn.op, exc_info=True)
        # Sizes of different inputs may meet in one result, as queries and keys do.
        joined = math.prod({size for item in drawn.case.inputs for size in item.sizes})
        return 8 * max(drawn.case.elements, joined) if largest <= max(LONG) else math.inf
    steps = largest / _STEP - 3
    bend = max(third - 2 * second + first, 0)
    return max(third + steps * (third - second) + steps * (steps + 1) / 2 * bend, drawn.case.elements)


def _measure(case: Case, device: torch.device) -> int:
    case, device = case.dense(), device if case.own else tensors.CPU
    ones = validity.ones(case)
    if why := validity.traps(case, ones):
        raise ValueError(why)
    given = tensors.place(case.inputs, ones, device).tensors
    # Fused attention would hide its scores, which judging does compute.
    with sdpa_kernel(SDPBackend.MATH), _Counter() as counter:
        operators.execute(case, given, device)
    return int(counter.work) + sum(item.elements for item in case.inputs)
