"""The oracles, which turn a check's outcomes into a verdict. Each module asks one question."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from difftest.core.outcome import Run
from difftest.core.traits import Traits
from difftest.core.verdict import Verdict
from difftest.oracles import (
    accuracy,
    derivatives,
    distribution,
    draws,
    gradients,
    late_writes,
    memory,
    metadata,
    mutation,
    relations,
    state,
)
from difftest.oracles.base import MAIN, Check, Oracle, Outcomes

_MOST_NAMED = 4
# The first failure ends a check, and each oracle relies on those before it having none.
ORACLES = (
    Oracle("metadata", metadata.judge),
    Oracle("memory", memory.judge, applies=lambda traits: traits.strides),
    Oracle("accuracy", accuracy.judge, accuracy.plan),
    Oracle("distribution", distribution.judge, distribution.plan),
    Oracle("mutation", mutation.judge_mutation, applies=lambda traits: traits.mutation),
    Oracle("aliasing", mutation.judge_aliasing, applies=lambda traits: traits.aliasing),
    Oracle("gradients", gradients.judge, applies=lambda traits: traits.gradients),
    Oracle("derivatives", derivatives.judge),
    Oracle("late writes", late_writes.judge, late_writes.plan),
    Oracle("state", state.judge, state.plan),
    # On a backend that builds, each relation would cost a build, and the reference already implies them.
    Oracle("relations", relations.judge, relations.plan, applies=lambda traits: traits.batch == 1),
)


def not_tested(traits: Traits) -> list[str]:
    names = [oracle.name for oracle in ORACLES if not oracle.applies(traits)]
    return [*names, "subnormals"] if traits.flushes else names


def plan(check: Check) -> Mapping[str, Run]:
    runs = {MAIN: Run()}
    for oracle in ORACLES:
        if oracle.applies(check.traits):
            runs.update(oracle.plan(check))
    return runs


def judge(check: Check, outcomes: Outcomes) -> Verdict:
    """The first failure. Otherwise a pass, unless the numbers that some oracle compared left it undecided."""
    check = draws.given(check, outcomes[MAIN])
    verdicts: list[Verdict] = []
    for oracle in ORACLES:
        if oracle.applies(check.traits) and (verdict := oracle.judge(check, outcomes)) is not None:
            verdicts.append(verdict)
            if verdict.status == "fail":
                break
    if distribution.decides(check):  # the reference has no numbers for a random operator
        verdicts = [verdict for verdict in verdicts if verdict.status != "undecided"]
    if not verdicts:
        return Verdict("undecided", message="the call returns nothing and changes nothing")
    compared = sum(verdict.compared for verdict in verdicts)
    absent = tuple(index for index, form in enumerate(outcomes[MAIN].forms) if form.absent)
    decisive = min(verdicts, key=_precedence)
    # Where an output could not be measured at all, the errors of gradients and buffers must not seem to speak for it.
    measured = verdicts if decisive.status != "undecided" or decisive.accuracy else []
    measured = [] if decisive.evidence.differences else measured  # the reference is what is wrong
    return replace(
        decisive,
        accuracy=tuple(row for verdict in measured for row in verdict.accuracy),
        notes=(*_lacking(check, absent), *(note for verdict in verdicts for note in verdict.notes)),
        absent=absent,
        used=max(verdict.used for verdict in verdicts),
        excused=sum(verdict.excused * verdict.compared for verdict in verdicts) / max(compared, 1),
        compared=compared,
    )


def _lacking(check: Check, absent: Sequence[int]) -> list[str]:
    names = [check.output_label(index) for index in absent]
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return [f"not judged, since the file has no such output: {', '.join(names[:_MOST_NAMED])}{more}"] if names else []


def _precedence(verdict: Verdict) -> int:
    if verdict.status == "undecided":
        return 1 if verdict.compared else 3  # an oracle that compared nothing does not prevent a pass
    return 0 if verdict.status == "fail" else 2
