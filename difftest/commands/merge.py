"""`difftest merge`."""

import contextlib
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from difftest.commands.run import status
from difftest.core.errors import UsageError
from difftest.core.summary import Finished, Summary, Tally
from difftest.engine import store
from difftest.engine.baseline import Baseline
from difftest.engine.register import Register
from difftest.engine.settings import Settings
from difftest.report import overview, terminal

_SCOPES = ("backends", "ops", "dtypes", "layouts", "models")
# Shards of one campaign agree in these, and campaigns that agree in them and in their shard are the same work.
# `max_calls` is not among them, since raising it keeps the single calls.
_CASES = (*_SCOPES, "excluded_ops", "corpus", "full_size", "min_calls", "seed")


def merge(paths: Sequence[Path], out: Path, baseline: Path | None, exit_zero: bool, console: Console) -> int:
    folders = [path.parent if path.name == store.REPORT else path for path in paths]
    parts = [_read(folder) for folder in folders]
    _check(folders, parts)
    earlier = Baseline.read(baseline) if baseline else None
    if (out / store.REPORT).exists():
        raise UsageError(f"{out} holds another run. Choose another --out.")
    summary = _sum(parts)
    summary.merged = list(map(str, folders))
    stops = [f"{folder}: {part.stopped}" for folder, part in zip(folders, parts, strict=True) if part.stopped]
    summary.stopped = "; ".join([*_missing_shards(parts), *stops])
    with contextlib.closing(store.Store(out)) as merged:
        try:
            _adopt_findings(folders, parts, summary, merged)
        except OSError as error:
            raise UsageError(f"cannot write to {out}: {error.strerror or error}") from error
        if earlier:
            earlier(Finished(summary))
        merged(Finished(summary))
    terminal.show(summary, console, out)
    return status(summary, exit_zero)


def _read(folder: Path) -> Summary:
    part, report = store.read_campaign(folder), store.read_report(folder)
    part.stopped, part.no_longer_judged = report["stopped"], report.get("no_longer_judged", [])
    return part


def _check(folders: Sequence[Path], parts: Sequence[Summary]) -> None:
    seen: dict[str, Path] = {}
    for folder, part in zip(folders, parts, strict=True):
        if part.merged:
            raise UsageError(f"{folder} was itself merged. Give its parts: {' '.join(part.merged)}")
        if _terms(part) != _terms(parts[0]):
            raise UsageError(
                f"{folders[0]} ran with {_terms(parts[0])} and {folder} with {_terms(part)}. They cannot be merged."
            )
        if (work := f"{_cases(part)} {part.settings['shard']}") in seen:
            raise UsageError(f"{seen[work]} and {folder} ran the same cases, which would count twice. Give one.")
        seen[work] = folder


def _terms(part: Summary) -> str:
    leeway = overview.leeway({"settings": part.settings}) or "no leeway"
    return f"{leeway} on {part.settings['device'].partition(':')[0]}"


def _cases(part: Summary) -> str:
    settings = Settings.from_json(part.settings)  # which has the defaults that an older report lacks
    return repr([getattr(settings, name) for name in _CASES])


def _missing_shards(parts: Sequence[Summary]) -> list[str]:
    present: dict[tuple[str, int], set[int]] = {}
    for part in parts:
        index, count = part.settings["shard"]
        present.setdefault((_cases(part), count), set()).add(index)
    return [f"shard {i}/{n} is missing" for (_, n), there in present.items() for i in range(n) if i not in there]


def _sum(parts: Sequence[Summary]) -> Summary:
    total = Summary(dict(parts[0].settings, shard=(0, 1)), dict(parts[0].environment))
    for name in _SCOPES:
        lists = [part.settings[name] for part in parts]  # an empty one stands for everything
        total.settings[name] = list(dict.fromkeys(x for one in lists for x in one)) if all(lists) else []
    backends = {one.name: replace(one, ops=[]) for part in parts for one in part.backends}
    for part in parts:
        for backend in part.backends:
            backends[backend.name].ops = sorted({*backends[backend.name].ops, *backend.ops})
        for key, tally in part.tallies.items():
            into = total.tallies.setdefault(key, Tally())
            into.signatures += tally.signatures
            into.judged_signatures += tally.judged_signatures
            into.dynamic_builds += tally.dynamic_builds
            into.counts.update(tally.counts)
            into.notes.update(tally.notes)
            into.exercised |= tally.exercised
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


def _adopt_findings(folders: Sequence[Path], parts: Sequence[Summary], total: Summary, merged: store.Store) -> None:
    every = [(one, folder) for folder, part in zip(folders, parts, strict=True) for one in part.findings.values()]
    every.sort(key=lambda pair: (not pair[0].known, pair[0].triggers is None, pair[0].flaky, pair[0].elements))
    register = Register(total, (), merged)
    for finding, folder in every:
        earlier = folder / "findings" / finding.id / store.DUPLICATES
        into = register.adopt(finding)
        if earlier.is_dir():
            shutil.copytree(earlier, merged.folder / "findings" / into.id / store.DUPLICATES, dirs_exist_ok=True)
    total.fixed = [name for name in total.fixed if name not in total.findings]
