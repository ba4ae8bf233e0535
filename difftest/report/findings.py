"""A finding in a few lines of plain text."""

from pathlib import Path

import torch

from difftest.core import source, triggers
from difftest.core.case import Case
from difftest.core.finding import Finding
from difftest.report import overview, reproducer, tensor_text


def call_text(finding: Finding) -> list[str]:
    if finding.case is None:
        return list(finding.ops)
    static = finding.case.at(len(finding.case.steps) - 1)
    lines, _ = source.body(static, finding.setup.get("device", "cpu"))
    lines = [line.replace("torch.ops.", "") for line in lines]
    return [lines[0].partition(" = ")[2]] if len(lines) == 1 else lines


def input_text(finding: Finding) -> list[str]:
    if finding.case is None:
        return []
    rows = zip(source.parameter_names(finding.case), finding.case.inputs, finding.sample.values, strict=False)
    lines = [f"{name}: {tensor_text.describe(item, value)}" for name, item, value in rows]
    for step in finding.case.steps[:-1]:
        given = [*(str(list(item.sizes)) for item in step.inputs), *map(repr, step.scalars)]
        lines.append(f"after a call with {', '.join(given)}")
    return lines


def signature_text(case: Case) -> str:
    calls = "; ".join(source.body(case, "cpu")[0]).replace("torch.ops.", "").removeprefix("t0 = ")
    inputs = zip(source.parameter_names(case), case.inputs, strict=False)
    described = [f"{name}: {tensor_text.describe(item, torch.empty(0))}" for name, item in inputs]
    return calls + f"  # {', '.join(described)}" * bool(described)


def standing(finding: Finding) -> list[str]:
    """Words for whatever keeps it from being a new, confirmed and reduced finding."""
    return ["known"] * finding.known + overview.standing(vars(finding))


def details(finding: Finding, folder: Path | None) -> list[tuple[str, str]]:
    """Labelled lines. `folder` is the finding's own, if it has one."""
    rows = [("call", line) for line in call_text(finding)] + [("input", line) for line in input_text(finding)]
    rows.append(("wrong", finding.verdict.message))
    if finding.triggers is not None:
        reach = f" (calls like it in {finding.models} of the corpus' models)" if finding.models else ""
        rows.append(("triggers", triggers.describe(finding.triggers) + reach))
    facts = {
        "blame": finding.blame and overview.place(vars(finding)),
        "link": finding.link,
        "cause": finding.cause,
        "also": ", ".join(finding.also),
    }
    rows += [(label, fact) for label, fact in facts.items() if fact]
    if folder is not None and finding.files:
        rows.append(("reproduce", f"python {folder / reproducer.SCRIPT}"))
    rows += [("note", note) for note in (*finding.verdict.notes, finding.caveat) if note]
    return [("" if index and rows[index - 1][0] == label else label, text) for index, (label, text) in enumerate(rows)]


def title(finding: Finding) -> str:
    extra = "".join(f", {word}" for word in standing(finding))
    return f"{', '.join(finding.ops)} on {finding.backend}: {finding.kind}{extra}"


def text(finding: Finding, folder: Path | None) -> str:
    return "\n".join([title(finding), *(f"  {label:<10}{line}" for label, line in details(finding, folder))])
