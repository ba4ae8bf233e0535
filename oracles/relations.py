"""Do other ways to the same result agree? They need no second implementation, so they also test eager."""

from collections.abc import Mapping
from dataclasses import replace

from difftest.core.outcome import Run
from difftest.core.tolerances import VMAP
from difftest.core.verdict import Verdict
from difftest.oracles import accuracy
from difftest.oracles.base import Check, Outcomes
from difftest.semantics import relations


def plan(check: Check) -> Mapping[str, Run]:
    baseline = check.baseline
    if not check.thorough or baseline.random or baseline.eager.reshaped:
        return {}
    found = relations.applicable(check.case, bool(baseline.written), check.traits.is_eager)
    # A user who checks a function of their own has not asked about torch's batching rules.
    asked = (check.traits.is_eager and not check.case.own) or VMAP in check.tolerances.strict
    if asked and not baseline.written:
        found += relations.vmaps(check.case)
    return {relation.__name__: Run(through=relation) for relation in found}


def judge(check: Check, outcomes: Outcomes) -> Verdict | None:
    for name in plan(check):
        if (wrong := accuracy.of_another_run(check, outcomes[name])) is not None:
            message = f"{name.replace('_', ' ')}, {wrong.message}"
            return replace(wrong, message=message, evidence=replace(wrong.evidence, relation=name))
    return None
