"""The terminal: live progress, and then a table of results and each finding in a few lines."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from difftest.core.case import PROGRAMS
from difftest.core.finding import Finding
from difftest.core.ranks import Rank
from difftest.core.summary import (
    COULD_NOT_JUDGE,
    HANDED_TO_ATEN,
    INTERPRETED,
    BackendInfo,
    Event,
    Finished,
    Found,
    Progress,
    Summary,
    Tally,
    WorkerNote,
    excused_share,
)
from difftest.core.text.printable import printable, printable_line
from difftest.core.tolerances import Tolerances
from difftest.core.verdict import STATUSES, percent
from difftest.report import data, findings, gaps, overview
from difftest.report.overview import count
from difftest.repro import titles

# The first findings are shown in full, the next get a line each, and the rest are only counted.
_MOST_IN_FULL = 10
_MOST_IN_BRIEF = 25
_MOST_ROWS = 12  # up to this many operators get a row of their own
_LOG_EVERY = 30.0  # seconds between progress lines, where there is no terminal to redraw


class Terminal:
    """A campaign's listener, which shows its progress and its result."""

    def __init__(self, console: Console, folder: Path) -> None:
        self._console, self._folder = console, folder
        # Redrawn by events and not by a thread, which would make forking a new worker unsafe.
        self._live = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._drawn = time.monotonic()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Progress):
            self._progress(event)
        elif isinstance(event, Found) and event.first and not event.finding.standing.known:
            line = Text.assemble(("found ", "bold red"), (event.finding.id, "dim"), f"  {titles.of(event.finding)}")
            self._console.print(line, no_wrap=True, overflow="ellipsis", soft_wrap=not self._console.is_terminal)
        elif isinstance(event, Finished):
            self.close()
            show(event.summary, self._console, self._folder)

    def close(self) -> None:
        self._live.stop()

    def _progress(self, event: Progress) -> None:
        if time.monotonic() - self._drawn < (0.2 if self._console.is_terminal else _LOG_EVERY):
            return
        self._drawn, summary = time.monotonic(), event.summary
        status = f"{_clock(summary.seconds)}  {summary.counts().total():,} checks  {len(summary.new)} new findings"
        if not self._console.is_terminal:
            self._console.print(Text(f"{event.share:4.0%}  {status}"))
            return
        bar = Table.grid(padding=(0, 2))
        bar.add_row(ProgressBar(1.0, event.share, width=30), Text(status))
        self._live.start()
        activity = Text(event.activity, "dim", no_wrap=True)
        self._live.update(Group(Text(), _table(summary, by_operator=False), bar, activity), refresh=True)


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def _table(summary: Summary, by_operator: bool) -> RenderableType:
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("backend", overflow="fold")
    for heading in ("operator" if by_operator else "operators", "signatures", *STATUSES):
        table.add_column(heading, justify="left" if heading == "operator" else "right", overflow="fold")

    def add(backend: str, what: str, tallies: list[Tally]) -> None:
        counts = sum((tally.counts for tally in tallies), Counter[str]())
        styles = {"fail": "red"} | {status: "dim" for status in STATUSES if not counts[status]}
        cells = [Text(f"{counts[status]:,}", styles.get(status, "")) for status in STATUSES]
        table.add_row(Text(backend), Text(what), f"{sum(tally.signatures for tally in tallies):,}", *cells)

    for backend in summary.backends:
        own = {op: tally for (op, name), tally in sorted(summary.tallies.items()) if name == backend.name}
        programs = own.pop(PROGRAMS, None)
        for op in own if by_operator else ():
            add(backend.name, op, [own[op]])
        if not by_operator or not own:
            add(backend.name, f"{sum(bool(t.judged) for t in own.values())}/{len(backend.ops)}", list(own.values()))
        if programs:
            add(backend.name, PROGRAMS, [programs])
    return table


def show_finding(finding: Finding, console: Console, folder: Path | None) -> None:
    style = "bold yellow" if finding.standing.known else "bold red"
    console.print(Text(findings.title(finding), style), soft_wrap=True)
    for label, text in findings.details(finding, folder):
        console.print(Text.assemble((f"  {label:<10}", "dim"), text), soft_wrap=True)
    console.print()


def show(summary: Summary, console: Console, folder: Path) -> None:
    new = summary.new
    console.print()
    for finding in new[:_MOST_IN_FULL]:
        show_finding(finding, console, folder / "findings" / finding.id)
    for finding in new[_MOST_IN_FULL:][:_MOST_IN_BRIEF]:
        brief = Text.assemble((f"rank {finding.rank} ", "dim"), (findings.title(finding), "red"))
        console.print(brief, no_wrap=True, overflow="ellipsis", soft_wrap=not console.is_terminal)
    if len(new) > _MOST_IN_FULL:
        more = len(new) - _MOST_IN_FULL - _MOST_IN_BRIEF
        console.print(f"and {more} more\n" if more > 0 else "")
    _show_exposed(summary, console)
    console.print(_table(summary, sum(len(backend.ops) for backend in summary.backends) <= _MOST_ROWS))
    console.print()
    for line in _depth(summary):
        console.print(Text(printable(line)), soft_wrap=True)
    for line in _remarks(summary):
        console.print(Text(printable(line), "yellow"), soft_wrap=True)
    for name in summary.fixed:
        console.print(Text.assemble(("fixed ", "bold green"), name), soft_wrap=True)
    others = {"known": len(summary.findings) - len(new), "fixed": len(summary.fixed)}
    first = sum(finding.rank is Rank.EVERYDAY for finding in new)
    verdict = count(len(new), "new finding") + (f" ({first} of the first rank)" if first else "")
    verdict += "".join(f", {n} {word}" for word, n in others.items() if n)
    unsure = summary.silent_backends() or summary.problems or summary.stopped
    style = "bold red" if new or unsure or summary.no_longer_judged else "bold green"
    console.print(Text.assemble((verdict, style), f" in {_clock(summary.seconds)}. Report: {folder}"), soft_wrap=True)


def _show_exposed(summary: Summary, console: Console) -> None:
    if summary.exposed is None:
        return
    rows = overview.exposed([vars(row) for row in summary.exposed])
    console.print(Text(overview.exposure(rows, summary.findings), "bold"), soft_wrap=True)
    for row in rows[:_MOST_IN_FULL]:
        lines = [row["what"], f"{count(row['calls'], 'call')} like {row['call']}", row["when"]]
        console.print(Text(printable_line(f"{row['id']} ({row['standing']})"), "yellow"), soft_wrap=True)
        console.print(Text("\n".join(f"  {printable_line(line)}" for line in lines)), soft_wrap=True)
    console.print(f"and {len(rows) - _MOST_IN_FULL} more, in the report\n" if len(rows) > _MOST_IN_FULL else "")


def _depth(summary: Summary) -> Iterator[str]:
    rows = data.rewrite_rows(summary)
    for backend in summary.backends:
        if stages := summary.tallies.get((PROGRAMS, backend.name), Tally()).stages:
            yield f"{backend.name}: {overview.stages(stages)}"
        if backend.name in summary.validation:
            yield f"{backend.name}: {overview.validation(summary.validation[backend.name])}"
        if shares := [overview.reached(row) for row in rows if row["backend"] == backend.name]:
            yield f"{backend.name}: reached {' and '.join(shares)}"


def _remarks(summary: Summary) -> list[str]:
    """Whatever keeps a result from meaning all that it seems to."""
    lines = []
    if summary.stopped:
        lines.append(f"Stopped early: {summary.stopped}." + ("" if summary.merged else " --resume carries on."))
    if options := summary.settings.get("leeway"):
        lines.append(f"Tolerances: {Tolerances.of(**options)}")
    for backend in summary.backends:
        lines += [f"{backend.name}: {remark}" for remark in _remarks_on(backend, summary)]
    lines += [f"Warning: {what}" for what in gaps.never_judged(summary)]
    lost = ["{op} in {dtype} on {backend} ({why})".format_map(row) for row in summary.no_longer_judged]
    lines += _first_few("No longer judged", lost, 10)
    if summary.not_reached:
        lines.append(f"Not reached: {len(summary.not_reached)} of the baseline's pairs of operator and dtype")
    lines += _first_few("Left out", summary.left_out, 5)
    if problems := summary.problems:
        lines.append(f"difftest itself failed {len(problems)} time(s); please report this:\n{problems[0]}")
    return lines


def _first_few(label: str, items: list[str], most: int) -> list[str]:
    shown = items if len(items) <= most else [*items[:most], f"{len(items) - most} more, listed in report.json"]
    return [f"{label}: {item}" for item in shown]


def _remarks_on(backend: BackendInfo, summary: Summary) -> Iterator[str]:
    own = [tally for (_, name), tally in summary.tallies.items() if name == backend.name]
    notes = sum((tally.notes for tally in own), Counter[str]())
    yield from backend.notes
    if backend.not_tested:
        yield f"not tested, since it cannot show them: {', '.join(backend.not_tested)}"
    if handed := sum(HANDED_TO_ATEN in tally.notes for tally in own):
        yield f"{count(handed, 'operator')} ran, at least in part, as ATen's own kernels"
    if INTERPRETED in notes:
        yield f"{notes[INTERPRETED]:,} checks ran Triton kernels in the interpreter, and none on a GPU"
    if dynamic := sum(tally.dynamic_builds for tally in own):
        yield f"{dynamic:,} builds each served two or more sizes"
    if share := excused_share(own):
        yield f"passes left {percent(share)} of their elements unjudged, on average"
    yield from (f"{count(notes[note], 'time')}, {note}" for note in WorkerNote if notes[note])
    if unjudged := sum(times for note, times in notes.items() if COULD_NOT_JUDGE in note):
        yield f"difftest failed to judge {unjudged} checks; report.json has the errors"
    if backend.name in summary.silent_backends():
        why = notes.most_common(1)[0][0] if notes else "No check finished in the time given."
        yield f"nothing was judged. {why}"
