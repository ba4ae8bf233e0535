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
from difftest.core.leeway import Leeway
from difftest.core.summary import BackendInfo, Event, Finished, Found, Progress, Summary, Tally
from difftest.core.verdict import STATUSES
from difftest.report import findings
from difftest.report.overview import count

# The rest get a line each, and then a count; all are in the report.
_MOST_IN_FULL = 10
_MOST_IN_BRIEF = 25
_MOST_ROWS = 12  # up to this many operators get a row of their own
_LOG_EVERY = 30.0  # seconds between progress lines, where there is no terminal to redraw


class Terminal:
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
        elif isinstance(event, Found) and event.first and not event.finding.known:
            line = Text.assemble(
                ("found ", "bold red"), event.finding.id, (f"  {event.finding.verdict.message}", "dim")
            )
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
        self._live.update(
            Group(Text(), _table(summary, False), bar, Text(event.activity, "dim", no_wrap=True)),
            refresh=True,
        )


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
        cells = [
            Text(f"{counts[s]:,}", "red" if s == "fail" and counts[s] else "" if counts[s] else "dim") for s in STATUSES
        ]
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
    console.print(Text(findings.title(finding), "bold yellow" if finding.known else "bold red"), soft_wrap=True)
    for label, text in findings.details(finding, folder):
        console.print(Text.assemble((f"  {label:<10}", "dim"), text), soft_wrap=True)
    console.print()


def show(summary: Summary, console: Console, folder: Path) -> None:
    new = summary.new
    console.print()
    for finding in new[:_MOST_IN_FULL]:
        show_finding(finding, console, folder / "findings" / finding.id)
    for finding in new[_MOST_IN_FULL:][:_MOST_IN_BRIEF]:
        console.print(
            Text.assemble((finding.id, "red"), f"  {finding.verdict.message}"),
            no_wrap=True,
            overflow="ellipsis",
        )
    if len(new) > _MOST_IN_FULL:
        more = len(new) - _MOST_IN_FULL - _MOST_IN_BRIEF
        console.print(f"and {more} more\n" if more > 0 else "")
    console.print(_table(summary, sum(len(backend.ops) for backend in summary.backends) <= _MOST_ROWS))
    console.print()
    for line in remarks(summary):
        console.print(Text(line, "yellow"), soft_wrap=True)
    for name in summary.fixed:
        console.print(Text.assemble(("fixed ", "bold green"), name), soft_wrap=True)
    known = len(summary.findings) - len(new)
    verdict = count(len(new), "new finding") + f", {known} known" * bool(known)
    verdict += f", {len(summary.fixed)} fixed" * bool(summary.fixed)
    unsure = summary.silent_backends() or summary.problems or summary.stopped
    style = "bold red" if new or unsure or summary.no_longer_judged else "bold green"
    console.print(Text.assemble((verdict, style), f" in {_clock(summary.seconds)}. Report: {folder}"), soft_wrap=True)


def remarks(summary: Summary) -> list[str]:
    """Whatever keeps a result from meaning all that it seems to."""
    lines = []
    if summary.stopped:
        lines.append(f"Stopped early: {summary.stopped}." + " --resume carries on." * (not summary.merged))
    lines += [f"Leeway: {Leeway.of(**summary.settings['leeway'])}"] if summary.settings.get("leeway") else []
    for backend in summary.backends:
        lines += [f"{backend.name}: {remark}" for remark in _remarks_on(backend, summary)]
    lost = [
        f"No longer judged: {row['op']} in {row['dtype']} on {row['backend']} ({row['why']})"
        for row in summary.no_longer_judged
    ]
    lines += lost[:10] + [f"No longer judged: {len(lost) - 10} more, listed in report.json"] * (len(lost) > 10)
    if summary.not_reached:
        lines.append(f"Not reached: {len(summary.not_reached)} of the baseline's pairs of operator and dtype")
    lines += [f"Left out: {what}" for what in summary.left_out[:5]]
    lines += [f"Left out: {len(summary.left_out) - 5} more, listed in report.json"] * (len(summary.left_out) > 5)
    if summary.problems:
        lines.append(
            f"difftest itself failed {len(summary.problems)} time(s); please report this:\n{summary.problems[0]}"
        )
    return lines


def _remarks_on(backend: BackendInfo, summary: Summary) -> Iterator[str]:
    own = [tally for (_, name), tally in summary.tallies.items() if name == backend.name]
    notes = Counter[str]()
    for tally in own:
        notes.update(tally.notes)
    yield from backend.notes
    if backend.not_tested:
        yield f"not tested, since it cannot show them: {', '.join(backend.not_tested)}"
    if handed := sum("handed to ATen" in tally.notes for tally in own):
        yield f"{count(handed, 'operator')} ran, at least in part, as ATen's own kernels"
    if dynamic := sum(tally.dynamic_builds for tally in own):
        yield f"{dynamic:,} builds each served two or more sizes"
    if unjudged := sum(times for note, times in notes.items() if "difftest could not" in note):
        yield f"difftest failed to judge {unjudged} checks; report.json has the errors"
    if backend.name in summary.silent_backends():
        why = notes.most_common(1)[0][0] if notes else "No check finished in the time given."
        yield f"nothing was judged. {why}"
