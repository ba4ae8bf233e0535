"""Oracles: one file a question."""

from collections.abc import Mapping
from dataclasses import replace

from difftest.core.outcome import Run
from difftest.core.traits import Traits
from difftest.core.verdict import Verdict
from difftest.oracles import accuracy, distribution, gradients, memory, metadata, mutation, relations, state
from difftest.oracles.base import MAIN, Check, Outcomes

# The first failure ends a check, and each oracle relies on those before it having none.
ORACLES = (
    metadata.ORACLE,
    memory.ORACLE,
    accuracy.ORACLE,
    distribution.ORACLE,
    mutation.MUTATION,
    mutation.ALIASING,
    gradients.ORACLE,
    state.ORACLE,
    relations.ORACLE,
)


def not_tested(traits: Traits) -> list[str]:
    return [oracle.name for oracle in ORACLES if not oracle.applies(traits)] + ["subnormals"] * traits.flushes


def plan(check: Check) -> Mapping[str, Run]:
    runs = {MAIN: Run()}
    for oracle in ORACLES:
        if oracle.applies(check.traits):
            runs.update(oracle.plan(check))
    return runs


def judge(check: Check, outcomes: Outcomes) -> Verdict:
    """The first failure; else a pass, if any oracle compared something with power."""
    verdicts: list[Verdict] = []
    for oracle in ORACLES:
        if oracle.applies(check.traits) and (verdict := oracle.judge(check, outcomes)) is not None:
            verdicts.append(verdict)
            if verdict.status == "fail":
                break
    if len(verdicts) == 1:
        return verdicts[0]
    ranked = sorted(verdicts, key=lambda verdict: ("fail", "pass", "undecided").index(verdict.status))
    return replace(
        ranked[0] if ranked else Verdict("undecided", message="the call returns nothing and changes nothing"),
        accuracy=tuple(row for verdict in verdicts for row in verdict.accuracy),
        notes=tuple(note for verdict in verdicts for note in verdict.notes),
        used=max((verdict.used for verdict in verdicts), default=0.0),
    )
