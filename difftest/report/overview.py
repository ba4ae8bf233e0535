"""What the HTML, JUnit and Markdown reports all say of a campaign, from the data of its `report.json`."""

from collections.abc import Mapping
from typing import Any

Report = Mapping[str, Any]
Row = Mapping[str, Any]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}h {minutes % 60:02}m" if minutes >= 60 else f"{minutes}m " * bool(minutes) + f"{rest}s"


def new(report: Report) -> list[Row]:
    return [row for row in report["findings"] if not row["known"]]


def judged(row: Row | None) -> int:
    return int(row["passed"] + row["failed"]) if row else 0


def cells(report: Report) -> dict[tuple[str, str], Row | None]:
    """Each operator and backend that was asked for, with its row if it was reached."""
    asked = dict.fromkeys((op, backend["name"]) for backend in report["backends"] for op in backend["ops"])
    return asked | {(row["op"], row["backend"]): row for row in report["operators"]}


def why_not_judged(row: Row | None) -> str:
    if row is None:
        return "not reached"
    reasons = (note for note in row["notes"] if note.startswith(("unsupported", "invalid", "undecided")))
    return str(next(reasons, "no check finished"))


def doubts(report: Report) -> list[str]:
    """Why having no new finding would not mean that all is well."""
    lines = [f"Stopped early: {report['stopped']}."] * bool(report["stopped"])
    working = {row["backend"] for row in (*report["operators"], *report["programs"]) if judged(row)}
    lines += [f"Nothing was judged on {one['name']}." for one in report["backends"] if one["name"] not in working]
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
        found.append(backend | sums | {"judged_ops": judged_ops, "new": news, "programs": programs})
    return found


def leeway(report: Report) -> str:
    def show(value: Any) -> str:
        if isinstance(value, Mapping):
            return ", ".join(f"{one}" + f" for {key}" * (key != "all") for key, one in value.items())
        return "" if value is True else str(value)

    return "; ".join(f"{key} {show(value)}".strip() for key, value in report["settings"]["leeway"].items())


def place(finding: Row) -> str:
    return ": ".join(filter(None, (finding["blame"], finding["site"])))


def standing(finding: Row) -> list[str]:
    words = {
        "flaky": finding["flaky"],
        "not confirmed alone": not (finding["confirmed"] or finding["flaky"]),
        "not reduced": finding["confirmed"] and not finding["reduced"],
    }
    return [word for word, applies in words.items() if applies]
