"""Is the backend still right after an earlier call, with other values in the same tensors?"""

from collections.abc import Mapping
from dataclasses import replace

from difftest.core import dtypes
from difftest.core.case import Values
from difftest.core.outcome import Run
from difftest.core.runtime import tensors
from difftest.core.verdict import Verdict, fail
from difftest.oracles import accuracy, metadata
from difftest.oracles.base import MAIN, Check, Outcomes

_LATER = "after another call"


def other_values(values: Values) -> Values:
    """Values for the earlier call. Floats that were positive, sorted or between 0 and 1 stay so, and so stay valid."""
    return tuple((v.to(dtypes.wide(v.dtype)) / 2 + 0.25).to(v.dtype) if dtypes.inexact(v.dtype) else v for v in values)


def plan(check: Check) -> Mapping[str, Run]:
    if not check.thorough or check.baseline.eager.reshaped or check.baseline.random or check.case.transform:
        return {}
    return {_LATER: Run(before=other_values(check.values))}


def judge(check: Check, outcomes: Outcomes) -> Verdict | None:
    if _LATER not in outcomes or (later := outcomes[_LATER]).error is not None:
        return None
    if later.overwrote is not None:
        message = "a second call overwrites what the first one returned"
        return fail("nondeterminism", message, question="kept", position=later.overwrote)
    if (wrong := accuracy.of_another_run(check, later)) is not None:
        return replace(wrong, kind="nondeterminism", message=f"after a call with other values, {wrong.message}")
    for index in metadata.judged_outputs(check) if "reruns" in check.tolerances.strict else ():
        first, second = outcomes[MAIN].outputs[index], later.outputs[index]
        if first is not None and second is not None and not tensors.same_bits(first, second):
            return fail("nondeterminism", "two runs on the same values differ", question="rerun", position=index)
    return None
