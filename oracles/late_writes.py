"""After a write between the forward and the backward, does the backward either raise or stay right?

Which tensors a backward saves is the backend's choice, so it may raise where eager does not, and the reverse.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace

from difftest.core.outcome import Outcome, Run
from difftest.core.runtime import watch
from difftest.core.runtime.watch import Watch
from difftest.core.verdict import Verdict
from difftest.oracles import gradients
from difftest.oracles.base import MAIN, Check, Outcomes
from difftest.semantics import operators
from difftest.semantics.baseline import Subject

_log = logging.getLogger(__name__)


def plan(check: Check) -> Mapping[str, Run]:
    eager = check.baseline.eager
    if not (check.case.context.late_writes and check.thorough and check.moderate and eager.gradients):
        return {}
    # One tensor at a time, since an error about one would hide a stale read of another.
    inputs = [Subject("input", index) for index, item in enumerate(check.case.inputs) if item.elements]
    outputs = [Subject("output", index) for index in range(len(eager.outputs)) if index not in eager.numbers]
    return {f"zeros in {subject.kind} {subject.position}": Run(late_write=subject) for subject in (*inputs, *outputs)}


def judge(check: Check, outcomes: Outcomes) -> Verdict | None:
    for name, run in plan(check).items():
        wrong = _stale(check, outcomes[name])
        if wrong is not None and run.late_write and _stale(check, _in_eager(check, run)) is None:
            kind, position = run.late_write
            what = check.case.inputs[position].name if kind == "input" else check.output_label(position)
            message = f"after {what} is overwritten, the backward raises nothing and the {wrong.message}"
            return replace(wrong, message=message, evidence=replace(wrong.evidence, late_write=(kind, position)))
    return None


def _stale(check: Check, outcome: Outcome) -> Verdict | None:
    if outcome.error is not None or outcome.backward_error is not None:
        return None
    verdict = gradients.judge(check, {MAIN: outcome})
    return verdict if verdict is not None and verdict.status == "fail" else None


def _in_eager(check: Check, run: Run) -> Outcome:
    """Eager does not notice every write either, and a backend is held to no more."""
    device = check.baseline.tape.device
    seen = Watch(check.case, check.values, device)
    seen.late_write = run.late_write
    outcome = seen.outcome(operators.execute(check.case, seen.tensors, device))
    try:
        watch.backward([(seen, outcome, check.baseline.eager.upstream)])
    except RuntimeError as error:
        _log.debug("eager notices the write to %s", run.late_write, exc_info=True)
        outcome.backward_error = error
    return outcome
