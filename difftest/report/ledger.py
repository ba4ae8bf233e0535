"""The ledger: known findings as a Markdown page, with one row for each cause."""

from collections.abc import Sequence
from pathlib import Path

from difftest.core import triggers
from difftest.core.finding import INTENDED, Finding, static
from difftest.core.verdict import LOUD
from difftest.report import reproducer
from difftest.report.markdown import code
from difftest.report.overview import count

_VERSIONS = ("torch", "onnxscript", "onnxruntime", "iree-base-compiler", "megengine")


def render(findings: Sequence[Finding], folder: Path) -> str:
    """`folder` is where the page finds the findings' own folders."""
    findings = [one for one in findings if not one.cause.startswith(INTENDED)]
    causes: dict[str, list[Finding]] = {}
    for finding in sorted(findings, key=Finding.rank):
        causes.setdefault(finding.cause or finding.id, []).append(finding)
    silent = sum(group[0].kind not in LOUD for group in causes.values())
    linked = sum(any(one.link for one in group) for group in causes.values())
    lines = [
        f"{count(len(causes), 'cause')} behind {count(len(findings), 'finding')}. "
        f"{silent} give a wrong result without a word, and {linked} have a report upstream.",
        "",
    ]
    for backend in sorted({static(group[0].backend) for group in causes.values()}):
        own = [group for group in causes.values() if static(group[0].backend) == backend]
        seen = dict.fromkeys(_versions(one) for group in own for one in group)
        lines += [f"## {backend}", "", f"Seen with {'; '.join(seen)}.", ""]
        lines += ["| What is wrong | When | Where | How severe | Reproducers | Upstream |", "| --- " * 6 + "|"]
        lines += [*(f"| {' | '.join(_row(group, folder))} |" for group in own), ""]
    return "\n".join(lines)


def _row(group: Sequence[Finding], folder: Path) -> list[str]:
    first = group[0]
    scripts = [f"[{_name(one)}]({(folder / one.id / reproducer.SCRIPT).as_posix()})" for one in group if one.files]
    link = next((one.link for one in group if one.link), "")
    cells = [
        first.cause or code(first.verdict.message),
        "" if first.triggers is None else code(triggers.describe(first.triggers)),
        first.blame or first.backend,
        first.severity,
        ", ".join(scripts),
        f"[{link.rpartition('github.com/')[2].replace('/issues/', '#').replace('/pull/', '#')}]({link})"
        if link
        else "no report found",
    ]
    return [cell.replace("|", "\\|") for cell in cells]


def _name(finding: Finding) -> str:
    return code(" ".join(op.split(".")[1] if "." in op else op for op in finding.ops))


def _versions(finding: Finding) -> str:
    found = finding.environment
    versions = ", ".join(f"{name} {found[name]}" for name in _VERSIONS if name in found)
    return f"{versions} on {found.get('gpu') or found.get('vector_width') or found.get('device')}"
