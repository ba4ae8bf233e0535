"""What the HTML, JUnit and Markdown reports all say of a campaign, from the data of its `report.json`."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from difftest.core.summary import WHOLE
from difftest.core.verdict import percent

Report = Mapping[str, Any]
Row = Mapping[str, Any]


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {rest}s" if minutes else f"{rest}s"


def new(report: Report) -> list[Row]:
    return [row for row in report["findings"] if not row["known"]]


def judged(row: Row | None) -> int:
    return int(row["passed"] + row["failed"]) if row else 0


def excused(rows: Sequence[Row]) -> str:
    """The share of its elements that a passed check of these rows left unjudged, on average."""
    passed = sum(row["passed"] for row in rows)
    return percent(sum(row.get("excused", 0.0) * row["passed"] for row in rows) / max(passed, 1))


def cells(report: Report) -> dict[tuple[str, str], Row | None]:
    """Each operator and backend that was asked for, with its row if it was reached."""
    asked = dict.fromkeys((op, backend["name"]) for backend in report["backends"] for op in backend["ops"])
    return asked | {(row["op"], row["backend"]): row for row in report["operators"]}


def why_not_judged(row: Row | None) -> str:
    if row is None:
        return "not reached"
    # A stored note on a check that was not judged starts with the check's status.
    reasons = (note for note in row["notes"] if note.startswith(("unsupported", "invalid", "undecided")))
    return str(next(reasons, "no check finished"))


def doubts(report: Report) -> list[str]:
    """Why having no new finding would not mean that all is well."""
    lines = [f"Stopped early: {report['stopped']}."] if report["stopped"] else []
    working = {row["backend"] for row in (*report["operators"], *report["programs"]) if judged(row)}
    lines += [f"Nothing was judged on {row['name']}." for row in report["backends"] if row["name"] not in working]
    if report["problems"]:
        lines.append(f"difftest itself failed {count(len(report['problems']), 'time')}.")
    return lines


def headline(report: Report) -> str:
    parts = [count(len(new(report)), "new finding")] if new(report) else []
    if lost := len(report["no_longer_judged"]):
        parts.append(f"{count(lost, 'pair')} of operator and dtype no longer judged")
    return ", ".join(parts) or ("Nothing new, but incomplete" if doubts(report) else "Nothing new")


def scope(report: Report) -> str:
    totals, every = report["totals"], cells(report)
    ops = len({op for (op, _), row in every.items() if judged(row)})
    return (
        f"{count(judged(totals), 'judged check')} of {count(totals['signatures'], 'signature')}, "
        f"in {ops} of {count(len({op for op, _ in every}), 'operator')}, in {duration(report['seconds'])}"
    )


def backends(report: Report) -> list[dict[str, Any]]:
    """Each backend's own entry, with the sums of its operators' rows and the row of its programs, if any."""
    found = []
    for backend in report["backends"]:
        rows = [row for row in report["operators"] if row["backend"] == backend["name"]]
        sums = {key: sum(row[key] for row in rows) for key in report["totals"]}
        news = sum(row["backend"] == backend["name"] for row in new(report))
        programs = next((row for row in report["programs"] if row["backend"] == backend["name"]), None)
        judged_ops = sum(bool(judged(row)) for row in rows)
        more = {"judged_ops": judged_ops, "new": news, "programs": programs, "excused": excused(rows)}
        found.append(backend | sums | more)
    return found


def stages(judged: Mapping[str, int]) -> str:
    """How far a backend's judged programs were built."""
    parts = (
        f"{number:,} through {stage}" for stage, number in sorted(judged.items(), key=lambda item: item[0] == WHOLE)
    )
    return f"{count(sum(judged.values()), 'program')} judged: {', '.join(parts)}"


def reached(row: Row) -> str:
    """The share of one kind of rewrite that judged cases reached."""
    some, every = len(row["reached"]), len(row["reached"]) + len(row["never"])
    if some == every:  # the campaign may have ended before the backend listed the others
        return f"{some} {row['kind']}"
    return f"{some} of {every} {row['kind']} ({some / every:.0%})"


def validation(calls: Mapping[str, int]) -> str:
    """What a backend made of the calls that were made invalid for it."""
    return f"{count(sum(calls.values()), 'call')} that eager refuses: it accepted {calls.get('accepted', 0):,}"


def exposure(rows: Sequence[Row], findings: Collection[str]) -> str:
    """One sentence on the `exposed` rows of a campaign that has these findings."""
    ours = [row for row in rows if row["id"] in findings]
    sentence = f"The recorded calls could meet {len(ours)} of this run's {count(len(findings), 'finding')}"
    if others := len(rows) - len(ours):
        sentence += f", and {count(others, 'known one')} that it did not see"
    plain = sum(not row["needs"] for row in rows)
    return f"{sentence}. Of those, {plain or 'none'} would show on ordinary values." if rows else f"{sentence}."


def exposed(rows: Sequence[Row]) -> list[Row]:
    """Those that need nothing more first, each with `when` as words."""
    worded = (
        {**row, "when": f"only with: {'; '.join(row['needs'])}" if row["needs"] else "on ordinary values"}
        for row in rows
    )
    return sorted(worded, key=lambda row: (bool(row["needs"]), row["standing"] != "new"))


def depth(report: Report) -> list[tuple[str, str]]:
    """Lines, by backend, on how far into it the campaign got."""
    lines = [(row["backend"], stages(row["stages"])) for row in report["programs"] if row.get("stages")]
    lines += [(backend, validation(calls)) for backend, calls in report.get("validation", {}).items()]
    return lines + [(row["backend"], f"reached {reached(row)}") for row in report.get("rewrites", ())]


def tolerances(report: Report) -> str:
    """The tolerance options as the user gave them."""

    def show(value: Any) -> str:
        if isinstance(value, Mapping):
            return ", ".join(str(item) if key == "all" else f"{item} for {key}" for key, item in value.items())
        return "" if value is True else str(value)

    return "; ".join(f"{key} {show(value)}".strip() for key, value in report["settings"]["leeway"].items())
