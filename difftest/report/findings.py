"""A finding in a few lines of plain text."""

from dataclasses import replace
from pathlib import Path

import torch

from difftest.core.case import Case
from difftest.core.finding import Finding
from difftest.core.ranks import Rank
from difftest.core.text import source
from difftest.core.text.printable import excerpt, printable
from difftest.repro import description, reproducer, tensor_text, titles

_MOST_DETAIL_LINES = 16  # issue.md has them all


def signature_text(case: Case) -> str:
    """A case on one line, without its values."""
    lines, _ = source.body(replace(case, transform=None), "cpu")
    calls = "; ".join(lines).replace("torch.ops.", "").removeprefix("t0 = ")
    inputs = zip(source.parameter_names(case), case.inputs, strict=False)
    described = [f"{name}: {tensor_text.describe(item, torch.empty(0))}" for name, item in inputs]
    described += description.differentiation(case)
    return f"{calls}  # {', '.join(described)}" if described else calls


def details(finding: Finding, folder: Path | None) -> list[tuple[str, str]]:
    """The finding as labelled lines; a label that repeats is left blank. `folder` is where it is stored, if it is."""
    verdict, analysis, standing = finding.observed.verdict, finding.analysis, finding.standing
    rows = [("call", line) for line in description.calls(finding)]
    rows += [("input", line) for line in description.inputs(finding)]
    rows.append(("wrong", verdict.message))
    rows += [("everyday", line) for line in (analysis.example.lines if analysis.example else ())]
    rows += [("details", line) for line in excerpt(verdict.details, _MOST_DETAIL_LINES)]
    rows.append(("rank", f"{finding.rank} of {len(Rank)}: {finding.rank.words}"))
    if when := description.when(finding):
        reach = f" (calls like it in {analysis.models} of the corpus' models)" if analysis.models else ""
        rows.append(("triggers", when + reach))
    blame = f"{analysis.blame}: {analysis.site}" if analysis.blame and analysis.site else analysis.blame
    facts = {"blame": blame, "link": standing.link, "cause": standing.cause, "also": ", ".join(standing.also)}
    rows += [(label, fact) for label, fact in facts.items() if fact]
    if folder is not None and analysis.files:
        rows.append(("reproduce", f"python {folder / reproducer.SCRIPT}"))
    rows += [("note", note) for note in (*verdict.notes, analysis.caveat) if note]
    rows = [(label, line) for label, text in rows for line in printable(text).split("\n")]
    return [("" if index and rows[index - 1][0] == label else label, text) for index, (label, text) in enumerate(rows)]


def title(finding: Finding) -> str:
    tags = ", ".join(description.tags(finding))
    return f"{titles.of(finding)} ({tags})" if tags else titles.of(finding)


def text(finding: Finding, folder: Path | None) -> str:
    return "\n".join([title(finding), *(f"  {label:<10}{line}" for label, line in details(finding, folder))])
