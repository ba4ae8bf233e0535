"""Are the outputs within the error budget of the float64 reference?"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from difftest.core.outcome import Outcome, Run
from difftest.core.verdict import Verdict
from difftest.oracles import budget, factors, metadata
from difftest.oracles.base import MAIN, Check, Outcomes
from difftest.oracles.budget import deep
from difftest.oracles.budget.comparison import MOST_EXCUSED, Assessment
from difftest.semantics.baseline import Subject, alike
from difftest.semantics.properties import Family

_CLEAN = "clean memory"
# The first wrong tensor is reported, unless a later one is this many times further off.
_GRAVER = 16


def _gravity(assessment: Assessment) -> float:
    """How wrong a tensor is, from 0 to 1."""
    if assessment.status != "fail":
        return 0.0
    scale = assessment.evidence.scale
    return 1.0 if assessment.nonfinite or scale is None else min(scale, 1.0)


def weigh(check: Check, outcome: Outcome, subjects: Iterable[Subject], kind: str = "") -> Verdict | None:
    """One verdict for several tensors. A pass needs most of their elements judged, and most of the first output's."""
    found: list[tuple[Subject, int, Assessment]] = []
    subjects = list(subjects)
    as_factors = {} if kind == "gradient" else factors.assess(check, outcome)
    check = check if set(subjects) <= set(as_factors) else factors.given(check, outcome)
    for subject in subjects:
        if (actual := subject.of(outcome, check.values)) is not None:
            found.append((subject, actual.numel(), as_factors.get(subject) or budget.assess(check, subject, actual)))
            if _gravity(found[-1][2]) * _GRAVER >= 1 and not check.explain:
                break
    if not found:
        return None
    assessments = [assessment for _, _, assessment in found]
    rows = tuple(
        replace(row, of_state=subject.kind != "output" and check.case.inputs[subject.position].state is not None)
        for subject, _, assessment in found
        if (row := assessment.accuracy)
    )
    if failures := [assessment for assessment in assessments if assessment.status == "fail"]:
        worst = max(failures, key=_gravity)
        shown = worst if _gravity(worst) > _GRAVER * _gravity(failures[0]) else failures[0]
        kind = kind or ("nonfinite" if shown.nonfinite else "value")
        return Verdict("fail", kind, shown.message, rows, evidence=shown.evidence)
    compared = sum(count for _, count, _ in found)
    excused = sum(count * assessment.excused for _, count, assessment in found) / max(compared, 1)
    for subject, _, assessment in found:
        main = subject == Subject("output", found[0][0].position)
        if assessment.status == "undecided" and (assessment.suspect or main or excused >= MOST_EXCUSED):
            return Verdict("undecided", "", assessment.message, rows, excused=excused, compared=compared)
    used = max(assessment.used for assessment in assessments)
    return Verdict("pass", accuracy=rows, used=used, excused=excused, compared=compared)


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
    if check.baseline.disturbed:
        return _against_unrecorded(check, outcomes[MAIN], verdict)
    return replace(verdict, notes=tuple(_notes(check, verdict))) if check.explain else verdict


def _against_unrecorded(check: Check, outcome: Outcome, verdict: Verdict) -> Verdict:
    """With two answers from eager, only a result that is neither of them is wrong."""
    why = "eager gives another result when its steps are recorded for the reference"
    if verdict.status == "fail" and not all(map(alike, outcome.outputs, check.baseline.eager.outputs)):
        return replace(verdict, notes=(why,))
    side = "does not agree with the recorded one"
    if verdict.status == "pass":
        side = "agrees with the recorded one, and not with plain eager"
    compared = sum(output.numel() for output in outcome.outputs if output is not None)
    return Verdict("undecided", "", f"{why}; this result {side}", verdict.accuracy, excused=1.0, compared=compared)


def _notes(check: Check, verdict: Verdict) -> Iterator[str]:
    baseline = check.baseline
    if baseline.exact:
        return
    if narrow := "the reference function" if baseline.opaque else ", ".join(baseline.reference.not_widened):
        yield f"{narrow} could not be traced in float64, and ran as it is"
    # Holding eager to the budget takes replays, which a deep model is spared while the two are about as accurate.
    spared = deep.applies(check) and all(row.eager_ulps <= _GRAVER * (row.backend_ulps + 1) for row in verdict.accuracy)
    if verdict.status != "undecided" and not (check.traits.is_eager or spared):
        as_eager = replace(check, traits=replace(check.traits, is_eager=True), explain=False)
        if (eagers := of_outputs(as_eager, baseline.eager)) is not None and eagers.status == "fail":
            both = "it agrees with float64, but eager does not" if verdict else "eager is wrong here too"
            yield f"{both}: in eager, {eagers.message}"
