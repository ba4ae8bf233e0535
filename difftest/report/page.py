"""`report.html`: a campaign as one self-contained page."""

import base64
import hashlib
from collections import Counter
from pathlib import Path
from typing import Any

import jinja2

from difftest.core.ranks import Rank
from difftest.report import charts, data, overview
from difftest.report.overview import Report, Row
from difftest.repro import description

_MOST_SCRIPT_CHARACTERS = 40_000
# The grid lists operators by their most pressing cell.
_STATES = ("new", "lost", "known", "unjudged", "unreached", "pass")


def templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("difftest.report")
    return jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )


def render(report: Report, folder: Path) -> str:
    """`folder` is the campaign's, from which reproducers are read."""
    environment = templates()
    loader = environment.loader
    assert loader is not None
    environment.filters["thousands"] = "{:,}".format
    style, script = (loader.get_source(environment, name)[0] for name in ("report.css", "report.js"))
    return environment.get_template("report.html").render(
        report=report,
        overview=overview,
        charts=charts,
        ranks={int(rank): rank.words for rank in Rank},
        tags=description.analysis_tags,
        columns=data.COLUMNS,
        findings=[dict(row, script=_script(folder, row)) for row in report["findings"]],
        grid=_grid(report),
        unjudged=_unjudged(report),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _script(folder: Path, finding: Row) -> str:
    if not finding["reproducer"] or not (path := folder / finding["reproducer"]).is_file():
        return ""
    text = path.read_text(encoding="utf-8", errors="replace")
    return text if len(text) <= _MOST_SCRIPT_CHARACTERS else f"{text[:_MOST_SCRIPT_CHARACTERS]}\n# ... see the file"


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
            # These failures were counted under a finding of another operator or overload.
            ("known", "fails"): row and row["failed"],
            ("unreached", "not reached"): row is None,
            ("unjudged", "not judged"): not overview.judged(row),
            ("pass", "pass"): True,
        }
        state, word = next(key for key, applies in states.items() if applies)
        grid.setdefault(op, {})[backend] = {"state": state, "word": word, "row": row}
    return sorted(grid.items(), key=lambda row: (min(_STATES.index(c["state"]) for c in row[1].values()), row[0]))


def _unjudged(report: Report) -> dict[tuple[str, str], list[tuple[str, str]]]:
    """Operators of which no check was judged, by backend and the kind of reason."""
    found: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for (op, backend), row in sorted(overview.cells(report).items()):
        if not overview.judged(row):
            kind, _, reason = overview.why_not_judged(row).partition(": ")
            found.setdefault((backend, kind), []).append((op, reason))
    return found
