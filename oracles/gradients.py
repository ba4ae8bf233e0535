"""Does its backward agree with the reference's, for a random upstream gradient?"""

import torch

from difftest.core.errors import first_line
from difftest.core.verdict import Verdict, fail
from difftest.oracles import accuracy
from difftest.oracles.base import MAIN, Check, Oracle, Outcomes


def judge(check: Check, outcomes: Outcomes) -> Verdict | None:
    outcome, eager = outcomes[MAIN], check.baseline.eager
    if eager.gradients is None:
        return None
    if outcome.backward_error is not None:
        return fail("gradient", f"its backward raises {first_line(outcome.backward_error)}", question="backward")
    if outcome.gradients is None:
        return Verdict("undecided", notes=("gradients were not tested: it has no backward of its own",))
    if not check.moderate:
        return None
    # Once the forward has left the finite numbers, what a backward makes of 0 * inf is its own affair.
    if not all(
        bool(t.isfinite().all()) for t in (*eager.outputs, *eager.gradients) if t is not None and t.itemsize > 1
    ):
        return None
    subjects = [subject for subject in check.baseline.views if subject.kind == "gradient"]
    for subject in subjects:
        if outcome.gradients[subject.position] is None:  # autograd's way of saying zero
            outcome.gradients[subject.position] = torch.zeros_like(check.values[subject.position])
    return accuracy.weigh(check, outcome, subjects, "gradient")


ORACLE = Oracle("gradients", judge, applies=lambda traits: traits.gradients)
