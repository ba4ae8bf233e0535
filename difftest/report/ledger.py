"""The ledger: known findings as a Markdown page, with one row for each cause, by rank."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from difftest.core.finding import Finding
from difftest.core.fingerprint import static
from difftest.core.ranks import Rank
from difftest.core.text.printable import printable
from difftest.core.verdict import VALIDATION
from difftest.report.markdown import code
from difftest.report.overview import count
from difftest.repro import description, reproducer, titles

T = TypeVar("T")
Cause = Sequence[Finding]  # the findings of one cause, the most pressing first
_VERSIONS = ("torch", "onnxscript", "onnxruntime", "iree-base-compiler", "megengine", "openvino")
# The last rank is folded by the first of these features that an error needs.
_FAMILIES = {
    "an input of rank 0": "Errors on an input of rank 0",
    "an empty input": "Errors on an empty input",
    "mixed dtypes": "Errors on mixed dtypes",
    "dtype": "Errors in some dtypes",
}


def render(findings: Sequence[Finding], folder: Path) -> str:
    """`folder` is where the page finds the findings' own folders."""
    findings = sorted((finding for finding in findings if not finding.standing.intended), key=Finding.order)
    every = _grouped(findings, lambda finding: finding.standing.cause or finding.id).values()
    causes = [cause for cause in every if not _is_fixed(cause)]
    linked = sum(any(finding.standing.link for finding in cause) for cause in causes)
    lines = [
        f"{count(len(causes), 'cause')} behind {count(sum(map(len, causes)), 'finding')}. "
        f"{linked} have a report upstream.",
        "",
        *_totals(causes),
        f"Seen with {'; '.join(_versions(finding for cause in causes for finding in cause))}.",
        "",
    ]
    for rank in Rank:
        if own := [cause for cause in causes if cause[0].rank is rank]:
            lines += [f"## Rank {rank}: {rank.words}", ""]
            lines += _folded(own, folder) if rank is Rank.LOUD else _table(own, folder)
    for release, own in _grouped(filter(_is_fixed, every), lambda cause: cause[0].standing.fixed_in).items():
        lines += [f"## Fixed in {release}", "", *_table(own, folder)]
    return printable("\n".join(lines))


def _is_fixed(cause: Cause) -> bool:
    return all(finding.standing.fixed_in for finding in cause)


def _grouped(items: Iterable[T], key: Callable[[T], str]) -> dict[str, list[T]]:
    groups: dict[str, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _totals(causes: Sequence[Cause]) -> list[str]:
    backends = dict(sorted(_grouped(causes, lambda cause: static(cause[0].backend)).items()))
    rows = [
        [f"{rank}: {rank.words}", *(str(sum(c[0].rank is rank for c in own)) for own in (causes, *backends.values()))]
        for rank in Rank
    ]
    return _markdown(["Rank", "Causes", *backends], rows)


def _folded(causes: Sequence[Cause], folder: Path) -> list[str]:
    lines = []
    for family, own in _grouped(causes, _family).items():
        lines += [f"<details><summary>{family}: {len(own)}</summary>", "", *_table(own, folder), "</details>", ""]
    return lines


def _family(cause: Cause) -> str:
    first = cause[0]
    if first.observed.verdict.fatal:
        return "Crashes and hangs"
    if first.kind == VALIDATION:
        return "Invalid calls that are accepted"
    needed = {t.feature for t in first.analysis.triggers or () if t.test == "in" and t.values != (False,)}
    return next((family for feature, family in _FAMILIES.items() if feature in needed), "Other errors")


def _table(causes: Sequence[Cause], folder: Path) -> list[str]:
    headings = ["What is wrong", "For example", "When", "Where", "Reproducers", "Upstream"]
    return _markdown(headings, [_row(cause, folder) for cause in causes])


def _markdown(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    every = (headings, ["---"] * len(headings), *rows)
    return [*("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in every), ""]


def _row(cause: Cause, folder: Path) -> list[str]:
    first = cause[0]
    paths = [(finding, folder / finding.id / reproducer.SCRIPT) for finding in cause if finding.analysis.files]
    link = next((finding.standing.link for finding in cause if finding.standing.link), "")
    label = link.rpartition("github.com/")[2].replace("/issues/", "#").replace("/pull/", "#")
    return [
        first.standing.cause or code(first.observed.verdict.message),
        code(titles.of(first)),
        code(description.when(first) or ""),
        first.analysis.blame or first.backend,
        ", ".join(f"[{_name(finding)}]({path.as_posix()})" for finding, path in paths),
        f"[{label}]({link})" if link else "no report found",
    ]


def _name(finding: Finding) -> str:
    return code(" ".join(op.split(".")[1] if "." in op else op for op in finding.observed.ops))


def _versions(findings: Iterable[Finding]) -> list[str]:
    """Each package's versions, and then the hardware."""
    seen = [finding.observed.environment for finding in findings]
    versions = {name: sorted({found[name] for found in seen if name in found}) for name in _VERSIONS}
    hardware = sorted({str(found.get("gpu") or found.get("vector_width") or found.get("device")) for found in seen})
    return [*(f"{name} {' or '.join(own)}" for name, own in versions.items() if own), f"on {' or '.join(hardware)}"]
