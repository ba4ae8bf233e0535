"""From the outcomes of a check's runs to its verdict: the oracles' answer, unless the way it was run explains it."""

from dataclasses import replace

from difftest import oracles
from difftest.backends.triton.faults import BadAccess
from difftest.core.outcome import Outcome, Run
from difftest.core.runtime import tensors
from difftest.core.verdict import Verdict, fail
from difftest.engine.execution import errors
from difftest.engine.execution.runner import Outcomes, Request, Runner
from difftest.oracles.base import MAIN, Check
from difftest.semantics import baseline
from difftest.semantics.baseline import Subject

# How often eager is run again to see whether it repeats itself: enough to notice a coin toss, most of the time.
_RERUNS = 3
_RERUNS_ON_OTHER_DRAWS = 12


def main_call(running: Runner, request: Request, outcome: Outcome) -> Verdict:
    """The verdict on an outcome that holds no error."""
    check = request.check
    verdict = oracles.judge(
        check, Outcomes(oracles.plan(check), lambda run: running.run(request, run), {MAIN: outcome})
    )
    if verdict.kind == "memory" and verdict.evidence.question == "close":
        # A second run, on clean memory, was right. Being the second may be all that it took.
        again = running.run(request, Run())
        if again.error is None and _alone(check, again).status != "fail":
            verdict = _only_at_first(_alone(check, outcome))
    if verdict.status != "fail" and outcome.detached is not None:
        label = check.label(Subject("output", outcome.detached))
        return fail("gradient", f"{label} has no backward, and in eager it has one", question="backward")
    if outcome.backward_error is not None and verdict.evidence.question == "backward":
        if isinstance(outcome.backward_error, BadAccess):
            return fail("memory", f"in its backward, {outcome.backward_error}", question="backward")
        return replace(verdict, details=errors.Account.of(outcome.backward_error))
    return verdict


def with_first_call(check: Check, first: Outcome, second: Verdict) -> Verdict:
    """Judges too the call that the backend made as it built, on the same values, since a user's first call is that."""
    verdict = _alone(check, first)
    if first.instead:
        only = verdict.status == "fail" and second.status != "fail"
        return replace(verdict, message=f"only when it is run {first.instead}, {verdict.message}") if only else second
    if verdict.status == "fail":
        return second if second.status == "fail" else _only_at_first(verdict)
    if verdict.status == "undecided" and second.status == "pass" and not check.baseline.random:
        return replace(verdict, message=f"on its first call, {verdict.message}")
    if second.status == "fail" and second.kind not in ("memory", "nondeterminism"):
        return replace(second, evidence=replace(second.evidence, earlier_calls=1))
    return second


def unless_random(running: Runner, request: Request, same_draws: bool, verdict: Verdict) -> Verdict:
    """A backend cannot be held to the result of a user's function that eager does not repeat.

    `same_draws` says that it drew from Python's and NumPy's generators just what eager did.
    """
    check, draws = request.check, request.draws
    if verdict.status != "fail" or verdict.kind == "error" or not check.case.own:
        return verdict
    if draws:
        draws.after.restore()
    for _ in range(_RERUNS if same_draws else _RERUNS_ON_OTHER_DRAWS):
        if draws and same_draws:
            draws.before.restore()
        again = baseline.take(check.case, check.values, running.device, check.traits.autocast, check.seed).eager
        if again.error is None and not _same(again, check.baseline.eager) and _alone(check, again).status == "fail":
            why = "it draws random numbers outside torch, or keeps a state"
            return Verdict("undecided", message=f"eager does not repeat its own result: {why}")
    return verdict


def _alone(check: Check, outcome: Outcome) -> Verdict:
    """The verdict on one outcome, with no further run of the backend."""
    check = replace(check, thorough=False)
    return oracles.judge(check, Outcomes(oracles.plan(check), lambda run: outcome, {}))


def _only_at_first(verdict: Verdict) -> Verdict:
    return replace(verdict, message=f"on its first call, {verdict.message}; the next call is right")


def _same(a: Outcome, b: Outcome) -> bool:
    ours, theirs = (
        [tensor for tensor in (*run.outputs, *run.changed.values(), *(run.gradients or ())) if tensor is not None]
        for run in (a, b)
    )
    return len(ours) == len(theirs) and all(map(tensors.same_bits, ours, theirs))
