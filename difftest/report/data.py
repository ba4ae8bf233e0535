"""`report.json`. Every other report of a whole campaign is made from this."""

from collections import Counter
from typing import Any

from difftest.core import triggers
from difftest.core.case import PROGRAMS
from difftest.core.finding import Finding
from difftest.core.summary import BackendInfo, Summary, Tally
from difftest.report import findings, reproducer

FORMAT_VERSION = 1
COLUMNS = {
    "pass": "passed",
    "fail": "failed",
    "unsupported": "unsupported",
    "invalid": "invalid",
    "undecided": "undecided",
}
_AXES = ("dtypes", "layouts", "values", "unjudged_dtypes")


def of_summary(summary: Summary) -> dict[str, Any]:
    rows = [_row(op, backend, tally) for (op, backend), tally in sorted(summary.tallies.items())]
    totals = {key: sum(row[key] for row in rows) for key in ("checks", "signatures", *COLUMNS.values())}
    return {
        "format_version": FORMAT_VERSION,
        "environment": summary.environment,
        "settings": summary.settings,
        "seconds": round(summary.seconds, 1),
        "stopped": summary.stopped,
        "totals": totals,
        "backends": [vars(backend) for backend in summary.backends],
        "operators": [row for row in rows if row["op"] != PROGRAMS],
        "programs": [row for row in rows if row["op"] == PROGRAMS],
        "findings": [of_finding(finding) for finding in summary.ranked()],
        "fixed": summary.fixed,
        "left_out": summary.left_out,
        "problems": summary.problems,
        # Passes by the share of their budget that they used: over a half, over a quarter, and so on.
        "budget_used": [summary.histogram[index] for index in range(max(summary.histogram, default=-1) + 1)],
        "no_longer_judged": summary.no_longer_judged,
        "not_reached": summary.not_reached,
        "merged": summary.merged,
        "cursors": summary.cursors,
        "ahead": summary.ahead,
        "unfinished": summary.unfinished,
    }


def _row(op: str, backend: str, tally: Tally) -> dict[str, Any]:
    row = {"op": op, "backend": backend, "signatures": tally.signatures, "checks": tally.counts.total()}
    return row | {
        **{column: tally.counts[status] for status, column in COLUMNS.items()},
        "judged_signatures": tally.judged_signatures,
        "dynamic_builds": tally.dynamic_builds,
        **{axis: sorted(name for kind, name in tally.exercised if kind == axis) for axis in _AXES},
        "notes": dict(tally.notes.most_common()),
    }


def of_finding(finding: Finding) -> dict[str, Any]:
    return {
        "id": finding.id,
        "backend": finding.backend,
        "ops": list(finding.ops),
        "kind": finding.kind,
        "known": finding.known,
        "reduced": finding.reduced,
        "elements": finding.elements,
        "seconds_to_find": round(finding.seconds_to_find, 2),
        "reproducer": f"findings/{finding.id}/{reproducer.SCRIPT}" if finding.files else None,
        "duplicates": finding.duplicates,
        "also": finding.also,
        "confirmed": finding.confirmed,
        "flaky": finding.flaky,
        "severity": finding.severity,
        "message": finding.verdict.message,
        "call": findings.call_text(finding),
        "inputs": findings.input_text(finding),
        "triggers": None if finding.triggers is None else triggers.describe(finding.triggers),
        "blame": finding.blame,
        "site": finding.site,
        "models": finding.models,
        "hits": finding.hits,
        "link": finding.link,
        "caveat": finding.caveat,
        "batch": list(finding.batch),
        "files": sorted(finding.files),
        **{
            name: list(getattr(finding.verdict.evidence, name))
            for name in ("errors", "sizes", "unreduced_errors", "unreduced_sizes")
        },
    }


def to_summary(report: dict[str, Any]) -> Summary:
    """All but the findings, which have folders of their own."""
    summary = Summary(report["settings"], report["environment"], [BackendInfo(**one) for one in report["backends"]])
    for row in (*report["operators"], *report.get("programs", ())):
        summary.tallies[row["op"], row["backend"]] = Tally(
            row["signatures"],
            row["judged_signatures"],
            row.get("dynamic_builds", 0),
            Counter({status: row[column] for status, column in COLUMNS.items()}),
            {(axis, name) for axis in _AXES for name in row.get(axis, ())},
            Counter(row["notes"]),
        )
    summary.fixed, summary.left_out, summary.problems = report["fixed"], report["left_out"], report["problems"]
    summary.histogram = Counter(dict(enumerate(report["budget_used"])))
    summary.seconds, summary.cursors = report["seconds"], report["cursors"]
    summary.ahead, summary.merged = report.get("ahead", {}), report.get("merged", [])
    summary.unfinished = [tuple(row) for row in report.get("unfinished", ())]
    return summary
