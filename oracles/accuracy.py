"""Are the outputs within the error budget of the float64 reference?"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from difftest.core.outcome import Outcome, Run
from difftest.core.verdict import Verdict
from difftest.oracles import budget, metadata
from difftest.oracles.base import MAIN, Check, Oracle, Outcomes
from difftest.semantics.baseline import Subject
from difftest.semantics.families import Family

_CLEAN = "clean memory"


def weigh(check: Check, outcome: Outcome, subjects: Iterable[Subject], kind: str = "") -> Verdict | None:
    """One verdict for several tensors: any failure, else a pass if any comparison had power."""
    found = []
    for subject in subjects:
        if (actual := subject.of(outcome, check.values)) is not None:
            found.append((actual.numel() > 0, budget.assess(check, subject, actual)))
            if found[-1][1].status == "fail" and not check.explain:
                break
    if not found:
        return None
    rows = tuple(one.accuracy for _, one in found if one.accuracy)
    for _, one in found:
        if one.status == "fail":
            kind = kind or ("nonfinite" if one.nonfinite else "value")
            return Verdict("fail", kind, one.message, rows, evidence=one.evidence)
    filled = [one for has_elements, one in found if has_elements]
    if filled and all(one.status == "undecided" for one in filled):
        return Verdict("undecided", message=filled[0].message, accuracy=rows)
    return Verdict("pass", accuracy=rows, used=max(one.used for _, one in found))


def of_outputs(check: Check, outcome: Outcome) -> Verdict | None:
    return weigh(check, outcome, (Subject("output", index) for index in metadata.judged_outputs(check)))


def of_another_run(check: Check, outcome: Outcome) -> Verdict | None:
    """The failure of a run other than the main one, if it has one."""
    if outcome.error is not None:
        return None
    found = metadata.compare(check, outcome)
    found = of_outputs(check, outcome) if found is None else found
    return found if found is not None and found.status == "fail" else None


def plan(check: Check) -> Mapping[str, Run]:
    return {_CLEAN: Run(guarded=False)}


def judge(check: Check, outcomes: Outcomes) -> Verdict | None:
    entries = check.baseline.tape.entries
    if entries and all(entry.family is Family.UNINITIALISED for entry in entries):
        return Verdict("pass")  # dtype and shape are all that such an operator promises
    verdict = of_outputs(check, outcomes[MAIN])
    if verdict is None:
        return None
    if verdict.status == "fail":
        clean = outcomes[_CLEAN]
        if clean.error is None and of_another_run(check, clean) is None:
            return replace(verdict, kind="memory", message=f"{verdict.message}; it reads memory that is not an input's")
    if check.explain and (narrow := check.baseline.reference.not_widened or check.baseline.opaque):
        what = "the reference function" if check.baseline.opaque or narrow is True else ", ".join(narrow)
        return replace(verdict, notes=(f"{what} could not be traced in float64, and ran as it is",))
    return verdict


ORACLE = Oracle("accuracy", judge, plan)
