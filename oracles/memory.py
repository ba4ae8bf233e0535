"""Does it write outside its inputs' elements? Stray reads meet poison, and so show in `accuracy`."""

from difftest.core.verdict import Verdict, fail
from difftest.oracles.base import MAIN, Check, Oracle, Outcomes


def judge(check: Check, outcomes: Outcomes) -> Verdict | None:
    index, eager = outcomes[MAIN].strayed, check.baseline.eager
    if index is None or eager.strayed is not None or eager.reshaped:
        return None
    message = f"it writes to memory beside the elements of {check.case.inputs[index].name}"
    return fail("memory", message, question="guards", subject="input", position=index)


ORACLE = Oracle("memory", judge, applies=lambda traits: traits.strides)
