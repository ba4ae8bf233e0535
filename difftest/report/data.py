"""`report.json`. Every other report of a whole campaign is made from this."""

from collections import Counter
from typing import Any

from difftest.core.case import PROGRAMS
from difftest.core.finding import Finding
from difftest.core.summary import BackendInfo, Exposed, Rewrite, Summary, Tally, excused_share
from difftest.core.text.printable import excerpt
from difftest.core.verdict import STATUSES
from difftest.repro import description, reproducer, titles

FORMAT_VERSION = 1
# The key under which a row counts each status.
COLUMNS = {status: {"pass": "passed", "fail": "failed"}.get(status, status) for status in STATUSES}
_AXES = ("dtypes", "layouts", "values", "unjudged_dtypes")
_HEAT_MAPS = ("errors", "sizes", "unreduced_errors", "unreduced_sizes")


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
        "excused": excused_share(summary.tallies.values()),
        "backends": [vars(backend) for backend in summary.backends],
        "operators": [row for row in rows if row["op"] != PROGRAMS],
        "programs": [row for row in rows if row["op"] == PROGRAMS],
        "rewrites": rewrite_rows(summary),
        "validation": {backend: dict(counts) for backend, counts in summary.validation.items()},
        "findings": [_finding_row(finding) for finding in summary.ranked()],
        "exposed": None if summary.exposed is None else [vars(row) for row in summary.exposed],
        "fixed": summary.fixed,
        "left_out": summary.left_out,
        "problems": summary.problems,
        # Passes by the share of their budget that they used: over a half, over a quarter, and so on.
        "budget_used": [summary.histogram[index] for index in range(max(summary.histogram, default=-1) + 1)],
        "no_longer_judged": summary.no_longer_judged,
        "not_reached": summary.not_reached,
        "merged": summary.merged,
        "cursors": summary.cursors,
        "program_cursors": summary.program_cursors,
        "validation_cursors": summary.validation_cursors,
        "ahead": summary.ahead,
        "unfinished": summary.unfinished,
    }


def _row(op: str, backend: str, tally: Tally) -> dict[str, Any]:
    row = {"op": op, "backend": backend, "signatures": tally.signatures, "checks": tally.counts.total()}
    return row | {
        **{column: tally.counts[status] for status, column in COLUMNS.items()},
        "judged_signatures": tally.judged_signatures,
        "dynamic_builds": tally.dynamic_builds,
        "excused": excused_share([tally]),
        **{axis: sorted(name for kind, name in tally.exercised if kind == axis) for axis in _AXES},
        "notes": dict(tally.notes.most_common()),
        **({"stages": dict(sorted(tally.stages.items()))} if tally.stages else {}),
    }


def rewrite_rows(summary: Summary) -> list[dict[str, Any]]:
    """A row for each kind of rewrite that a backend has."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for backend, counts in summary.rewrites.items():
        for (kind, name), cases in sorted(counts.items()):
            row = rows.setdefault((backend, kind), {"backend": backend, "kind": kind, "reached": {}, "never": []})
            if cases:
                row["reached"][name] = cases
            else:
                row["never"].append(name)
    return list(rows.values())


def _finding_row(finding: Finding) -> dict[str, Any]:
    verdict, analysis, standing = finding.observed.verdict, finding.analysis, finding.standing
    return {
        "id": finding.id,
        "backend": finding.backend,
        "ops": list(finding.observed.ops),
        "kind": finding.kind,
        "known": standing.known,
        "reduced": analysis.reduced,
        "elements": finding.observed.elements,
        "seconds_to_find": round(standing.seconds_to_find, 2),
        "reproducer": f"findings/{finding.id}/{reproducer.SCRIPT}" if analysis.files else None,
        "duplicates": standing.duplicates,
        "also": standing.also,
        "confirmed": analysis.confirmed,
        "flaky": analysis.flaky,
        "title": titles.of(finding),
        "rank": int(finding.rank),
        "everyday": list(analysis.example.lines if analysis.example else ()),
        "severity": finding.severity,
        "message": verdict.message,
        "details": "\n".join(excerpt(verdict.details, 200, width=1000)),
        "call": description.calls(finding),
        "inputs": description.inputs(finding),
        "triggers": description.when(finding),
        "blame": analysis.blame,
        "site": analysis.site,
        "models": analysis.models,
        "hits": standing.hits,
        "link": standing.link,
        "caveat": analysis.caveat,
        "batch": list(analysis.batch),
        "files": sorted(analysis.files),
        **{name: list(getattr(verdict.evidence, name)) for name in _HEAT_MAPS},
    }


def to_summary(report: dict[str, Any]) -> Summary:
    """Reads a report back, except for the findings, which are stored in folders of their own."""
    summary = Summary(report["settings"], report["environment"], [BackendInfo(**row) for row in report["backends"]])
    for row in (*report["operators"], *report.get("programs", ())):
        summary.tallies[row["op"], row["backend"]] = Tally(
            row["signatures"],
            row["judged_signatures"],
            row.get("dynamic_builds", 0),
            Counter({status: row[column] for status, column in COLUMNS.items()}),
            {(axis, name) for axis in _AXES for name in row.get(axis, ())},
            Counter(row["notes"]),
            row.get("excused", 0.0) * row["passed"],
            Counter(row.get("stages", {})),
        )
    for row in report.get("rewrites", ()):
        cases = row["reached"] | dict.fromkeys(row["never"], 0)
        counts = summary.rewrites.setdefault(row["backend"], Counter())
        counts.update({Rewrite(row["kind"], name): times for name, times in cases.items()})
    summary.validation = {backend: Counter(counts) for backend, counts in report.get("validation", {}).items()}
    summary.exposed = None if report.get("exposed") is None else [Exposed(**row) for row in report["exposed"]]
    summary.validation_cursors = report.get("validation_cursors", {})
    summary.program_cursors = report.get("program_cursors", {})
    summary.fixed, summary.left_out, summary.problems = report["fixed"], report["left_out"], report["problems"]
    summary.histogram = Counter(dict(enumerate(report["budget_used"])))
    summary.seconds, summary.cursors = report["seconds"], report["cursors"]
    summary.ahead, summary.merged = report.get("ahead", {}), report.get("merged", [])
    summary.unfinished = [tuple(row) for row in report.get("unfinished", ())]
    return summary
