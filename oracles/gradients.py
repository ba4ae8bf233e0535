"""Does the backend's backward agree with the reference's, for a random upstream gradient?"""

from dataclasses import replace

import torch

from difftest.core.errors import first_line
from difftest.core.runtime import upstreams
from difftest.core.verdict import Verdict, fail
from difftest.oracles import accuracy, derivatives
from difftest.oracles.base import MAIN, Check, Outcomes


def judge(check: Check, outcomes: Outcomes) -> Verdict | None:
    verdict = _judge(check, outcomes)
    if verdict is None or verdict.status != "fail":
        return verdict
    layouts = {upstreams.layout(gradient, check.seed) for gradient in check.baseline.eager.upstream.values()} - {""}
    return replace(verdict, notes=(*verdict.notes, *(f"the upstream gradient is {name}" for name in layouts)))


def _judge(check: Check, outcomes: Outcomes) -> Verdict | None:
    outcome, eager = outcomes[MAIN], check.baseline.eager
    if eager.gradients is None:
        return None
    if outcome.backward_error is not None:
        return fail("gradient", f"its backward raises {first_line(outcome.backward_error)}", question="backward")
    if outcome.gradients is None:
        return Verdict("undecided", notes=("gradients were not tested: it has no backward of its own",))
    if outcome.overwrote_upstream is not None and upstreams.NAME not in check.tolerances.clobbers:
        message = f"its backward overwrites the upstream gradient of {check.output_label(outcome.overwrote_upstream)}"
        return fail("gradient", f"{message}, which other operators may still need", question="upstream")
    if not check.moderate:
        return None
    subjects = [subject for subject in check.baseline.views if subject.kind == "gradient"]
    for subject in subjects:
        if outcome.gradients[subject.position] is None:  # autograd's way of saying zero
            outcome.gradients[subject.position] = torch.zeros_like(check.values[subject.position])
    return derivatives.of_backward(check, outcome, accuracy.weigh(check, outcome, subjects, "gradient"))
