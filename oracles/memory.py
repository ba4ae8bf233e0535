"""Does the backend write outside its inputs' elements? A stray read meets poison, and so shows in `accuracy`."""

from difftest.core.verdict import Verdict, fail
from difftest.oracles.base import MAIN, Check, Outcomes


def judge(check: Check, outcomes: Outcomes) -> Verdict | None:
    index, eager = outcomes[MAIN].strayed, check.baseline.eager
    if index is None or eager.strayed is not None or eager.reshaped:
        return None
    message = f"it writes to memory beside the elements of {check.case.inputs[index].name}"
    return fail("memory", message, question="guards", subject="input", position=index)
