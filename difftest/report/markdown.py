"""`summary.md`: a campaign in one screen, for a CI job's summary or a comment."""

import re
from collections.abc import Sequence

from difftest.report import data, overview
from difftest.report.overview import Report

_MOST_ROWS = 30  # a CI job's summary has a limit on its size
_MOST_CHARACTERS = 200
_EXCUSED = "elements excused in passes"


def render(report: Report) -> str:
    new = overview.new(report)
    standing = f"{len(report['findings']) - len(new)} known, {len(report['fixed'])} fixed"
    lines = [f"## difftest: {overview.headline(report)}", "", f"{overview.scope(report)}. {standing}.", ""]
    for doubt in overview.doubts(report):
        lines += [f"> {code(doubt)}", ""]
    if tolerances := overview.tolerances(report):
        lines += [f"Tolerances: {code(tolerances)}", ""]
    lines += _table(
        "New",
        ("rank", "what is wrong", "triggers", "blame", "finding"),
        [(row["rank"], row["title"], row["triggers"] or "", row["blame"], row["id"]) for row in new],
    )
    if (exposed := report.get("exposed")) is not None:
        lines += [overview.exposure(exposed, [row["id"] for row in report["findings"]]), ""]
        met = [(r["id"], r["standing"], r["what"], r["call"], r["when"]) for r in overview.exposed(exposed)]
        lines += _table("What the recorded calls could meet", ("finding", "standing", "what", "call", "when"), met)
    lost = [(row["op"], row["backend"], row["dtype"], row["why"]) for row in report["no_longer_judged"]]
    lines += _table("No longer judged", ("operator", "backend", "dtype", "why"), lost)
    lines += _table("Fixed", ("finding",), [(name,) for name in report["fixed"]])
    lines += _table("Left out", ("what",), [(what,) for what in report["left_out"]])
    totals = [
        (row["name"], row["judged_ops"], len(row["ops"]), *(row[key] for key in data.COLUMNS.values()), row["excused"])
        for row in overview.backends(report)
    ]
    lines += _table("Checks", ("backend", "operators judged", "of", *data.COLUMNS, _EXCUSED), totals)
    rows = [
        (row["backend"], row["signatures"], *map(row.get, data.COLUMNS.values()), overview.excused([row]))
        for row in report["programs"]
    ]
    lines += _table("Checks of programs", ("backend", "programs", *data.COLUMNS, _EXCUSED), rows)
    lines += _table("Depth", ("backend", "how far it was exercised"), overview.depth(report))
    return "\n".join(lines)


def _table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str | int]]) -> list[str]:
    if not rows:
        return []
    shown = [
        [f"{cell:,}" if isinstance(cell, int) else code(cell).replace("|", "\\|") for cell in row]
        for row in rows[:_MOST_ROWS]
    ]
    lines = [f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *shown)]
    more = [f"And {len(rows) - _MOST_ROWS} more, in report.html.", ""] if len(rows) > _MOST_ROWS else []
    return [f"### {title}", "", *lines, "", *more]


def code(text: str) -> str:
    """The text as a code span, in which nothing is markup, a link or a mention."""
    text = " ".join(text.split())
    text = text[: _MOST_CHARACTERS - 1] + "…" if len(text) > _MOST_CHARACTERS else text
    text = re.sub(r"\\+(?=\|)", r"\g<0> ", text)  # a backslash would undo the escape of the bar after it
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    pad = " " if "`" in text else ""
    return f"{fence}{pad}{text}{pad}{fence}" if text else ""
