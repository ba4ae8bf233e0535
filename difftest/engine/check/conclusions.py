"""What `check` says when its search ends: a mismatch, that nothing was judged, or what it never reached."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from difftest.core import dtypes
from difftest.core.errors import Mismatch, NothingJudged
from difftest.core.finding import Finding
from difftest.core.summary import Summary, Tally
from difftest.core.text.printable import printable
from difftest.core.tolerances import Tolerances
from difftest.core.verdict import Cause, Verdict
from difftest.engine.check.summary import CheckSummary
from difftest.engine.execution.trials import Failure
from difftest.engine.storage import store
from difftest.engine.triage import investigation
from difftest.engine.workers.client import ExecutorClient
from difftest.report import findings
from difftest.repro import reproducer


def total(summary: Summary) -> Tally:
    found = Tally()
    for part in summary.tallies.values():
        found.counts.update(part.counts)
        found.notes.update(part.notes)
        found.exercised |= part.exercised
    return found


def joined(mismatches: Sequence[Mismatch], tested: CheckSummary) -> Mismatch:
    """One exception for all of a search's findings."""
    first = mismatches[0]
    parts = [*map(str, mismatches), repr(tested).partition("\n")[0] + f" (seed {tested.seed})"]
    heading = [f"{len(mismatches)} findings"] if len(mismatches) > 1 else []
    whole = Mismatch("\n\n".join([*heading, *parts]), first.kind, first.reproducer)
    whole.findings, whole.summary = list(mismatches), tested
    return whole


def mismatch(finding: Finding, counts: Counter[str], tolerances: Tolerances, root: Path) -> Mismatch:
    """Stores the finding under `root`, and gives the exception that reports it."""
    folder = None
    try:
        folder = store.write_finding(root / "findings", finding).resolve()
    except OSError as error:
        finding = finding.with_analysis(caveat=f"the reproducer could not be written: {error}")
    lines = [findings.text(finding, folder)]
    if str(tolerances):
        lines.append(f"  {'accepting':<10}{tolerances}")
    if counts["unsupported"]:
        lines.append(f"  {'refused':<10}{counts['unsupported']} other calls")
    script = folder / reproducer.SCRIPT if folder and finding.analysis.files else None
    return Mismatch("\n".join(lines), finding.kind, script)


def with_reproducer(client: ExecutorClient, failure: Failure, root: Path) -> Verdict:
    """The verdict of a user's own call, with that very call stored as a finding under `root`."""
    lead = investigation.Lead(investigation.draft(client.backend, failure), failure)
    finding, verdict = investigation.confirm(client, lead).finding, failure.verdict
    try:
        script = store.write_finding(root / "findings", finding).resolve() / reproducer.SCRIPT
    except OSError as error:
        return replace(verdict, notes=(*verdict.notes, f"the reproducer could not be written: {error}"))
    if not finding.analysis.files:
        return replace(verdict, notes=(*verdict.notes, finding.analysis.caveat))
    return replace(verdict, cause=Cause(reproducer=script, rows=(("reproduce", f"python {script}"),)))


def unless_empty(total: Tally, subject: str) -> Tally:
    """A search that judged nothing must not look like a pass."""
    __tracebackhide__ = True
    if not total.judged:
        why = _reasons(total) or " No call was drawn: do where=, sizes=, max_elements=, dtypes= and layouts= leave any?"
        raise NothingJudged(f"nothing was judged of {subject}.{why}")
    if ("judged", "elements") not in total.exercised and (total.counts["unsupported"] or total.counts["undecided"]):
        raise NothingJudged(f"nothing but empty tensors was judged of {subject}.{_reasons(total)}")
    return total


def dtype_gaps(judged: Tally, subject: str, asked: Sequence[torch.dtype]) -> Iterator[str]:
    if missing := [name for name in map(dtypes.name, asked) if ("dtypes", name) not in judged.exercised]:
        tried = any(("unjudged_dtypes", name) in judged.exercised for name in missing)
        why = _reasons(judged) if tried else " No such call was drawn."
        yield f"dtypes= asks for {', '.join(missing)}, in which nothing was judged of {subject}.{why}"


def _reasons(total: Tally) -> str:
    return printable("".join(f"\n  {count} times {note}" for note, count in total.notes.most_common(3)))
