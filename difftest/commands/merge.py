"""`difftest merge`: joins campaigns into one folder."""

import contextlib
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
from rich.console import Console

from difftest.commands.run import status
from difftest.core.errors import UsageError
from difftest.core.finding import Finding
from difftest.core.fingerprint import device_type
from difftest.core.summary import Exposed, Finished, Summary, Tally
from difftest.engine.campaign.baseline import Baseline
from difftest.engine.storage import report_file, resuming, store
from difftest.engine.storage.files import writing_to
from difftest.engine.storage.settings import Settings
from difftest.engine.triage.index import FindingIndex
from difftest.report import gaps, overview, terminal

_SCOPES = ("backends", "ops", "dtypes", "layouts", "models")
# Shards of one campaign agree in these, and campaigns that agree in them and in their shard are the same work.
# `max_calls` is not among them, since raising it keeps the single calls.
_CASES = (*_SCOPES, "excluded_ops", "corpus", "full_size", "min_calls", "seed")


def merge(paths: Sequence[Path], out: Path, baseline: str | None, exit_zero: bool, console: Console) -> int:
    folders = [path.parent if path.name == report_file.FILE else path for path in paths]
    parts = [_read(folder) for folder in folders]
    _check(folders, parts)
    earlier = Baseline(Path(baseline)) if baseline else None
    if (out / report_file.FILE).exists():
        raise UsageError(f"{out} holds another run. Choose another --out.")
    summary = _sum(parts)
    summary.merged = list(map(str, folders))
    stops = [f"{folder}: {part.stopped}" for folder, part in zip(folders, parts, strict=True) if part.stopped]
    summary.stopped = "; ".join([*_missing_shards(parts), *stops])
    with contextlib.closing(store.Store(out)) as merged, writing_to(out):
        _adopt_findings(folders, parts, summary, merged)
        summary.exposed = _exposed(parts, summary)
        if earlier:
            earlier(Finished(summary))
        merged(Finished(summary))
    terminal.show(summary, console, out)
    return status(summary, exit_zero)


def _read(folder: Path) -> Summary:
    report = report_file.read(folder)
    part = report_file.with_findings(report, folder)
    part.settings |= msgspec.to_builtins(report.began_with)
    part.stopped = report.stopped or gaps.failures_without_findings(part)
    part.no_longer_judged = msgspec.to_builtins(report.no_longer_judged)
    return part


def _check(folders: Sequence[Path], parts: Sequence[Summary]) -> None:
    seen: dict[object, Path] = {}
    for folder, part in zip(folders, parts, strict=True):
        if part.merged:
            raise UsageError(f"{folder} was itself merged. Give its parts: {' '.join(part.merged)}")
        if _terms(part) != _terms(parts[0]):
            first, other = _describe(parts[0]), _describe(part)
            raise UsageError(f"{folders[0]} ran with {first} and {folder} with {other}. They cannot be merged.")
        if (work := (_cases(part), *part.settings["shard"])) in seen:
            raise UsageError(f"{seen[work]} and {folder} ran the same cases, which would count twice. Give one.")
        seen[work] = folder


def _terms(part: Summary) -> tuple[object, str]:
    """What campaigns must share for their verdicts to mean the same."""
    return part.settings["leeway"], device_type(part.settings["device"])


def _describe(part: Summary) -> str:
    tolerances = overview.tolerances({"settings": part.settings}) or "the default tolerances"
    return f"{tolerances} on {device_type(part.settings['device'])}"


def _cases(part: Summary) -> tuple[object, ...]:
    settings = resuming.respelt(Settings.from_json(part.settings))
    return tuple(getattr(settings, name) for name in _CASES)


def _missing_shards(parts: Sequence[Summary]) -> list[str]:
    present: dict[tuple[object, int], set[int]] = {}
    for part in parts:
        index, count = part.settings["shard"]
        present.setdefault((_cases(part), count), set()).add(index)
    return [f"shard {i}/{n} is missing" for (_, n), there in present.items() for i in range(n) if i not in there]


def _sum(parts: Sequence[Summary]) -> Summary:
    total = Summary(dict(parts[0].settings, shard=(0, 1)), dict(parts[0].environment))
    for name in _SCOPES:
        lists = [part.settings[name] for part in parts]  # an empty one stands for everything
        total.settings[name] = list(dict.fromkeys(item for items in lists for item in items)) if all(lists) else []
    backends = {backend.name: replace(backend, ops=[]) for part in parts for backend in part.backends}
    for part in parts:
        for backend in part.backends:
            backends[backend.name].ops = sorted({*backends[backend.name].ops, *backend.ops})
        for key, tally in part.tallies.items():
            into = total.tallies.setdefault(key, Tally())
            into.signatures += tally.signatures
            into.judged_signatures += tally.judged_signatures
            into.dynamic_builds += tally.dynamic_builds
            into.excused += tally.excused
            into.counts.update(tally.counts)
            into.notes.update(tally.notes)
            into.stages.update(tally.stages)
            into.exercised |= tally.exercised
        for name, counts in part.rewrites.items():
            total.rewrites.setdefault(name, Counter()).update(counts)
        for name, calls in part.validation.items():
            total.validation.setdefault(name, Counter()).update(calls)
        total.environment = part.environment | total.environment
        total.histogram.update(part.histogram)
        total.problems += part.problems
        total.seconds = max(total.seconds, part.seconds)  # they ran side by side
    total.backends = list(backends.values())
    total.left_out = list(dict.fromkeys(what for part in parts for what in part.left_out))
    total.fixed = list(dict.fromkeys(name for part in parts for name in part.fixed))
    lost = {(row["op"], row["backend"], row["dtype"]): row for part in parts for row in part.no_longer_judged}
    total.no_longer_judged = [
        row
        for (op, backend, dtype), row in sorted(lost.items())
        if ("dtypes", dtype) not in total.tallies.get((op, backend), Tally()).exercised
    ]
    return total


def _exposed(parts: Sequence[Summary], total: Summary) -> list[Exposed] | None:
    """A finding that was merged into another is listed under that one's id. A shard that saw it knows best."""
    if all(part.exposed is None for part in parts):
        return None
    into = {name: finding.id for finding in total.findings.values() for name in finding.standing.duplicates}
    rows = [(row.id not in part.findings, row) for part in parts for row in part.exposed or ()]
    found: dict[str, Exposed] = {}
    for _, row in sorted(rows, key=lambda pair: pair[0]):
        name = row.id if row.id in total.findings else into.get(row.id, row.id)
        found.setdefault(name, replace(row, id=name))
    return [row for row in found.values() if row.id not in total.fixed]


def _adopt_findings(folders: Sequence[Path], parts: Sequence[Summary], total: Summary, merged: store.Store) -> None:
    def precedence(finding: Finding) -> tuple[object, ...]:
        analysis = finding.analysis
        return not finding.standing.known, analysis.triggers is None, analysis.flaky, finding.observed.elements

    every = [(found, folder) for folder, part in zip(folders, parts, strict=True) for found in part.findings.values()]
    index = FindingIndex(total, (), merged)
    for finding, folder in sorted(every, key=lambda pair: precedence(pair[0])):
        earlier = folder / "findings" / finding.id / store.DUPLICATES
        into = index.adopt(finding)
        if earlier.is_dir():
            shutil.copytree(earlier, merged.findings / into.id / store.DUPLICATES, dirs_exist_ok=True)
    total.fixed = [name for name in total.fixed if name not in total.findings]
