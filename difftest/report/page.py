"""`report.html`: one file, which loads nothing."""

import base64
import hashlib
from collections import Counter
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from difftest.report import charts, data, overview
from difftest.report.overview import Report, Row

_MOST_SCRIPT_LETTERS = 40_000
# The grid lists operators by their most pressing cell.
_STATES = ("new", "lost", "known", "unjudged", "unreached", "pass")


def render(report: Report, folder: Path) -> str:
    """`folder` is the campaign's, from which reproducers are read."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["thousands"] = "{:,}".format
    script = _text("report.js")
    return environment.from_string(_text("report.html")).render(
        report=report,
        overview=overview,
        charts=charts,
        columns=data.COLUMNS,
        findings=[dict(row, script=_script(folder, row)) for row in report["findings"]],
        grid=_grid(report),
        unjudged=_unjudged(report),
        style=_text("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _text(name: str) -> str:
    return (resources.files("difftest.report") / "templates" / name).read_text(encoding="utf-8")


def _script(folder: Path, finding: Row) -> str:
    if not finding["reproducer"] or not (path := folder / finding["reproducer"]).is_file():
        return ""
    text = path.read_text(encoding="utf-8", errors="replace")
    return text if len(text) <= _MOST_SCRIPT_LETTERS else f"{text[:_MOST_SCRIPT_LETTERS]}\n# ... see the file"


def _grid(report: Report) -> list[tuple[str, dict[str, Any]]]:
    """Each operator with its cells by backend."""
    found = Counter((row["ops"][0], row["backend"], row["known"]) for row in report["findings"] if len(row["ops"]) == 1)
    lost = {(row["op"], row["backend"]) for row in report["no_longer_judged"]}
    grid: dict[str, dict[str, Any]] = {}
    for (op, backend), row in overview.cells(report).items():
        new, known = found[op, backend, False], found[op, backend, True]
        states = {
            ("new", f"{new} new"): new,
            ("lost", "no longer judged"): (op, backend) in lost,
            ("known", f"{known} known"): known,
            # Its failures belong to a finding in another operator, or another form of this one.
            ("known", "fails"): row and row["failed"],
            ("unreached", "not reached"): row is None,
            ("unjudged", "not judged"): not overview.judged(row),
            ("pass", "pass"): True,
        }
        state, word = next(key for key, applies in states.items() if applies)
        grid.setdefault(op, {})[backend] = {"state": state, "word": word, "row": row}
    return sorted(grid.items(), key=lambda one: (min(_STATES.index(c["state"]) for c in one[1].values()), one[0]))


def _unjudged(report: Report) -> dict[tuple[str, str], list[tuple[str, str]]]:
    """Operators of which no check was judged, by backend and the kind of reason."""
    found: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for (op, backend), row in sorted(overview.cells(report).items()):
        if not overview.judged(row):
            kind, _, reason = overview.why_not_judged(row).partition(": ")
            found.setdefault((backend, kind), []).append((op, reason))
    return found
