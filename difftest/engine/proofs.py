"""Chooses, among the ways to write a reproducer, the plainest that shows what the finding says."""

import contextlib
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from difftest.backends.base import Backend, Job, one_thread
from difftest.core import loading, tensors, watch
from difftest.core.case import Case
from difftest.core.finding import Finding
from difftest.core.leeway import Leeway
from difftest.core.watch import Watch
from difftest.report import comparisons, reproducer, spelling
from difftest.report.comparisons import Facts, Manner
from difftest.semantics import baseline, families, operators, relations, validity
from difftest.semantics.baseline import Subject

# Running a script costs a build, so only this many are tried.
_MOST_RUNS = 4
_UNPROVEN = "the script did not fail when it was tried; `difftest replay` still shows the failure"


def prove(
    finding: Finding, backend: Backend, device: torch.device, leeway: Leeway, run: bool
) -> tuple[dict[str, bytes], str]:
    case, evidence = finding.case, finding.verdict.evidence
    assert case is not None
    static = case.at(len(case.steps) - 1)
    fatal = finding.kind in ("crash", "hang") and backend.traits.is_eager
    facts = Facts(device=str(device), earlier=[validity.ones(case.at(step)) for step in range(len(case.steps) - 1)])
    facts.autocast, facts.oracle = backend.traits.autocast, leeway.oracle
    manners = [Manner()]
    if not fatal:
        taken = baseline.take(static, finding.sample.values, device, backend.traits.autocast, finding.sample.seed)
        facts.single, facts.upstream = taken.eager.single, taken.eager.upstream
        facts.gaps = [] if backend.traits.strides else [i for i, out in enumerate(taken.eager.outputs) if out is None]
        facts.eager = (
            Subject(evidence.subject, evidence.position).of(taken.eager, finding.sample.values)
            if evidence.question == "close"
            else None
        )
        manners = list(_manners(finding, static, facts, device))
    tested = backend.related(relations.RELATIONS[evidence.relation]) if evidence.relation else backend
    assert tested is not None
    try:
        script = tested.script(case, device, facts.single)
        # oneDNN, MKL and ATen's reductions choose their kernels by the number of threads.
        threaded = backend.traits.is_eager and not all(map(families.is_pointwise, case.ops))
        lines = [*one_thread(device) * threaded, *script.lines]
        written = [reproducer.write(finding, facts, manner, script.imports, lines) for manner in manners]
    except loading.NotImportable as error:
        return {}, f"there is no reproducer, because {error}"
    if not run or finding.kind in ("crash", "hang") or case.own:
        # The spelling that users write is offered only once it has been seen to fail.
        return next(files for files, manner in zip(written, manners, strict=True) if manner.spelling is None), ""
    for files in written[:_MOST_RUNS]:
        if _fails(backend, files, finding):
            return files, ""
    return written[-1], "" if finding.flaky else _UNPROVEN


def attachments(finding: Finding, backend: Backend, device: torch.device) -> dict[str, bytes]:
    """What the backend adds for the layer that has the blame. The finding stands without them."""
    case, sample = finding.case, finding.sample
    assert case is not None
    try:
        first = validity.ones(case.at(0)) if len(case.steps) > 1 else sample.values
        job = Job(case, lambda: tensors.place(case.steps[0].inputs, first, device).tensors)
        taken = baseline.take(case.at(len(case.steps) - 1), sample.values, device, backend.traits.autocast, sample.seed)
        files = backend.attachments(finding, job, taken.eager.outputs, device)
    except Exception:
        return {}
    fatal = finding.kind in ("crash", "hang")
    return {
        name: one
        for name, one in files.items()
        if fatal or not name.endswith(".py") or _fails(backend, files, finding, name)
    }


def _manners(finding: Finding, static: Case, facts: Facts, device: torch.device) -> Iterator[Manner]:
    reference = next((one for one in comparisons.REFERENCES if _agrees(one, finding, static, facts, device)), "literal")
    poisoned = finding.kind == "memory" or _may_be_poison(finding, static)
    if not finding.verdict.evidence.relation and (names := _spellings(static, finding, device)):
        yield Manner(names, reference, poisoned)
    yield Manner(None, reference, poisoned)
    if finding.verdict.evidence.question != "close":
        return
    if reference != "literal":  # where the script runs, as on another torch, its reference may be wrong too
        yield Manner(None, "literal", poisoned)
    if not poisoned:
        yield Manner(None, reference, poisoned=True)


def _may_be_poison(finding: Finding, static: Case) -> bool:
    """A read past a view may meet poison that earlier checks left on this heap, and that a new process lacks."""
    actual = finding.verdict.evidence.actual
    appeared = isinstance(actual, float) and math.isnan(actual) and not finding.features.get("a NaN or infinity")
    return appeared and not all(item.is_dense for item in static.inputs)


def _agrees(reference: str, finding: Finding, static: Case, facts: Facts, device: torch.device) -> bool:
    """Whether a script that computes its expected value in this way gets the reference's."""
    evidence = finding.verdict.evidence
    if evidence.question != "close":
        return reference == "eager"
    if facts.autocast and reference == "float64":
        return False
    function = Job(static, list).function(device)
    scope: dict[str, Any] = {"torch": torch, "inf": math.inf, "nan": math.nan, "fn": function}
    scope["inputs"] = scope["later"] = lambda: Watch(static, finding.sample.values, device).tensors
    with contextlib.suppress(Exception):
        exec("\n".join(comparisons.expectation(finding, static, facts, Manner(None, reference), {})), scope)
        found = tensors.snapshot(scope["expected"])
        found = (torch.view_as_real(found) if found.is_complex() else found)[evidence.element]
        wanted = torch.tensor(evidence.expected, dtype=torch.float64 if found.is_floating_point() else None).to(
            found.dtype
        )
        if not found.is_floating_point():
            return bool(found == wanted)
        return bool(torch.isclose(found.double(), wanted.double(), 0, evidence.tolerance / 8, equal_nan=True))
    return False


def _spellings(static: Case, finding: Finding, device: torch.device) -> dict[str, str]:
    """For each operator, a public name under which eager gives the very same outputs."""

    def outputs(instead: dict[Any, Any]) -> list[torch.Tensor | None]:
        seen = Watch(static, finding.sample.values, device)
        with torch.random.fork_rng(devices=[]):
            result = operators.execute(static, seen.tensors, device, lambda op: instead.get(op) or operators.callee(op))
        return seen.outcome(result).outputs

    found: dict[str, str] = {}
    for op in () if static.own else static.ops:
        for name, callee in spelling.candidates(op) if op.startswith("aten.") else ():
            with contextlib.suppress(Exception):
                pairs = zip(outputs({op: callee}), outputs({}), strict=True)
                if all(a is b or (a is not None and b is not None and tensors.same_bits(a, b)) for a, b in pairs):
                    found.setdefault(op, name)
    return found


def _fails(backend: Backend, files: dict[str, bytes], finding: Finding, script: str = reproducer.SCRIPT) -> bool:
    assert finding.case is not None
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(content)
        try:
            backend.run_script(Path(folder, script), finding.case)
        except Exception as error:
            if finding.kind == "error":
                return bool(type(error).__name__ == finding.verdict.evidence.expected)
            return isinstance(error, AssertionError) or finding.verdict.evidence.question == "backward"
        finally:
            watch.clean_memory()
    return False
