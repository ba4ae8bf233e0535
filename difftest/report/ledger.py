"""The ledger: known findings as a Markdown page, with one row for each cause."""

from collections.abc import Sequence
from pathlib import Path

from difftest.core import triggers
from difftest.core.finding import Finding
from difftest.core.fingerprint import static
from difftest.core.text.printable import printable
from difftest.core.verdict import LOUD, VALIDATION
from difftest.report.markdown import code
from difftest.report.overview import count
from difftest.repro import reproducer

_VERSIONS = ("torch", "onnxscript", "onnxruntime", "iree-base-compiler", "megengine")


def render(findings: Sequence[Finding], folder: Path) -> str:
    """`folder` is where the page finds the findings' own folders."""
    findings = [finding for finding in findings if not finding.standing.intended]
    causes: dict[str, list[Finding]] = {}
    for finding in sorted(findings, key=Finding.rank):
        causes.setdefault(finding.standing.cause or finding.id, []).append(finding)
    silent = sum(group[0].kind not in (*LOUD, VALIDATION) for group in causes.values())
    linked = sum(any(finding.standing.link for finding in group) for group in causes.values())
    lines = [
        f"{count(len(causes), 'cause')} behind {count(len(findings), 'finding')}. "
        f"{silent} give a wrong result without a word, and {linked} have a report upstream.",
        "",
    ]
    for backend in sorted({static(group[0].backend) for group in causes.values()}):
        own = [group for group in causes.values() if static(group[0].backend) == backend]
        seen = dict.fromkeys(_versions(finding) for group in own for finding in group)
        lines += [f"## {backend}", "", f"Seen with {'; '.join(seen)}.", ""]
        lines += ["| What is wrong | When | Where | How severe | Reproducers | Upstream |", "| --- " * 6 + "|"]
        lines += [*(f"| {' | '.join(_row(group, folder))} |" for group in own), ""]
    return printable("\n".join(lines))


def _row(group: Sequence[Finding], folder: Path) -> list[str]:
    first = group[0]
    paths = [(finding, folder / finding.id / reproducer.SCRIPT) for finding in group if finding.analysis.files]
    link = next((finding.standing.link for finding in group if finding.standing.link), "")
    label = link.rpartition("github.com/")[2].replace("/issues/", "#").replace("/pull/", "#")
    cells = [
        first.standing.cause or code(first.observed.verdict.message),
        "" if first.analysis.triggers is None else code(triggers.describe(first.analysis.triggers)),
        first.analysis.blame or first.backend,
        first.severity,
        ", ".join(f"[{_name(finding)}]({path.as_posix()})" for finding, path in paths),
        f"[{label}]({link})" if link else "no report found",
    ]
    return [cell.replace("|", "\\|") for cell in cells]


def _name(finding: Finding) -> str:
    return code(" ".join(op.split(".")[1] if "." in op else op for op in finding.observed.ops))


def _versions(finding: Finding) -> str:
    found = finding.observed.environment
    versions = ", ".join(f"{name} {found[name]}" for name in _VERSIONS if name in found)
    return f"{versions} on {found.get('gpu') or found.get('vector_width') or found.get('device')}"
