"""Given the random numbers that a program drew and returned, is all that follows from them right?

No backend draws eager's numbers. But its outputs and its backward must all use the ones that it did draw.
"""

from dataclasses import replace

from difftest.core.context import draws
from difftest.core.outcome import Outcome
from difftest.oracles import metadata
from difftest.oracles.base import Check
from difftest.semantics import baseline


def given(check: Check, outcome: Outcome) -> Check:
    """The check of the program that takes this outcome's draws as inputs. Any other check stays as it is."""
    if not check.case.context.draws or metadata.compare(check, outcome) is not None:
        return check
    drawn = [tensor for position in draws.positions(check.case) if (tensor := outcome.outputs[position]) is not None]
    case, values = draws.given(check.case, drawn), (*check.values, *drawn)
    taken = baseline.take(case, values, check.baseline.tape.device, check.traits.autocast, check.seed)
    if taken.eager.error or taken.eager.backward_error:
        return check
    # Another run of the backend may draw other numbers.
    return replace(check, case=case, values=values, baseline=taken, thorough=False)
