"""`summary.md`: a campaign in one screen, for a CI job's summary or a comment."""

import re
from collections.abc import Sequence

from difftest.report import data, overview
from difftest.report.overview import Report

_MOST_ROWS = 30  # a CI job's summary has a limit on its size
_MOST_LETTERS = 200


def render(report: Report) -> str:
    new = overview.new(report)
    standing = f"{len(report['findings']) - len(new)} known, {len(report['fixed'])} fixed"
    lines = [f"## difftest: {overview.headline(report)}", "", f"{overview.scope(report)}. {standing}.", ""]
    for doubt in overview.doubts(report):
        lines += [f"> {code(doubt)}", ""]
    if leeway := overview.leeway(report):
        lines += [f"Leeway: {code(leeway)}", ""]
    lines += _table(
        "New",
        ("finding", "operator", "what is wrong", "triggers", "blame"),
        [(row["id"], ", ".join(row["ops"]), row["message"], row["triggers"] or "", row["blame"]) for row in new],
    )
    lost = [(row["op"], row["backend"], row["dtype"], row["why"]) for row in report["no_longer_judged"]]
    lines += _table("No longer judged", ("operator", "backend", "dtype", "why"), lost)
    lines += _table("Fixed", ("finding",), [(name,) for name in report["fixed"]])
    totals = [
        (one["name"], one["judged_ops"], len(one["ops"]), *(one[key] for key in data.COLUMNS.values()))
        for one in overview.backends(report)
    ]
    lines += _table("Checks", ("backend", "operators judged", "of", *data.COLUMNS), totals)
    rows = [(row["backend"], row["signatures"], *map(row.get, data.COLUMNS.values())) for row in report["programs"]]
    lines += _table("Checks of programs", ("backend", "programs", *data.COLUMNS), rows)
    return "\n".join(lines)


def _table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str | int]]) -> list[str]:
    if not rows:
        return []
    shown = [
        [f"{cell:,}" if isinstance(cell, int) else code(cell).replace("|", "\\|") for cell in row]
        for row in rows[:_MOST_ROWS]
    ]
    lines = [f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *shown)]
    more = [f"And {len(rows) - _MOST_ROWS} more, in report.html.", ""] * (len(rows) > _MOST_ROWS)
    return [f"### {title}", "", *lines, "", *more]


def code(text: str) -> str:
    """In a code span nothing is markup, a link or a mention."""
    text = " ".join(text.split())
    text = text[: _MOST_LETTERS - 1] + "…" if len(text) > _MOST_LETTERS else text
    text = re.sub(r"\\+(?=\|)", r"\g<0> ", text)  # which would undo the escape of the bar
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    pad = " " * ("`" in text)
    return f"{fence}{pad}{text}{pad}{fence}" if text else ""
