"""`difftest run`: starts or resumes a campaign."""

import dataclasses
import functools
import secrets
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from difftest.commands.stopping import Stopper
from difftest.core.errors import UsageError
from difftest.core.finding import Finding
from difftest.core.summary import Found, Listener, Summary
from difftest.engine.campaign import cluster, planning
from difftest.engine.campaign.baseline import Baseline
from difftest.engine.campaign.exposure import Exposure
from difftest.engine.campaign.loop import Campaign
from difftest.engine.storage import report_file, resuming, store
from difftest.engine.storage.settings import Settings
from difftest.engine.workers.pools import Pool, Processes
from difftest.report.overview import count
from difftest.report.terminal import Terminal

DEFAULT_SECONDS = 600.0
# The settings that may change when a campaign resumes. The others decide which cases it draws and how it judges them.
_MAY_CHANGE = ("time", "cases", "jobs", "timeout", "memory", "known", "baseline", "scheduler")


def run(given: dict[str, Any], out: Path | None, resume: bool, exit_zero: bool, console: Console) -> int:
    """`given` holds the fields of `Settings` that the user set."""
    with ExitStack() as stack:
        # Entered first and so left last, or a second signal could cut the clearing up short.
        stopper = stack.enter_context(closing(Stopper(console)))
        # A folder is held before it is read, and a new one is not made until all else is known to be right.
        folder, earlier, left_out = None, None, list[str]()
        if resume:
            folder = stack.enter_context(closing(store.Store(out, resume=True)))
            report = report_file.read(folder.folder)
            earlier, folder.began_with = report_file.with_findings(report, folder.folder), report.began_with
            settings = _resumed(report, given, folder.folder)
        else:
            settings = _fresh(given)
            if "backends" not in given:
                settings, left_out = planning.with_backends_that_run(settings)
        baselines = [Baseline(Path(settings.baseline))] if settings.baseline else []
        plan = planning.plan(settings)
        known = plan.known()
        pool: Pool | None = stack.enter_context(closing(cluster.connect(settings))) if settings.scheduler else None
        stopper.catch_signals()
        folder = folder or stack.enter_context(closing(store.Store(out)))
        terminal = stack.enter_context(closing(Terminal(console, folder.folder)))
        summary = earlier or plan.summary()
        for finding in resuming.rename_backends(earlier, plan.summary().backends) if earlier else ():
            folder(Found(finding, first=False))
        summary.settings = settings.to_json()
        summary.left_out += left_out
        _mark_known(summary, known, replaced="known" in given)
        schedules = plan.schedules(summary)
        console.print(Text(_opening(summary, settings, folder.folder)), soft_wrap=True)
        for why in left_out:
            console.print(Text(f"Left out: {why}", "yellow"), soft_wrap=True)
        if pool is None:
            make = functools.partial(planning.worker, settings, folder.scratch)
            pool = stack.enter_context(closing(Processes(make, settings.jobs, plan.device)))
        # The store listens before the terminal, so that nothing is announced before it is safe.
        exposure = [Exposure(plan.corpus, known)] if settings.corpus or settings.models else []
        listeners: list[Listener] = [*baselines, *exposure, folder, terminal, stopper]
        campaign = Campaign(summary, schedules, pool, listeners, known, settings.time)
        stopper.stop = campaign.stop
        campaign.replay_known(always=bool(settings.known))
        campaign.run()
    return status(summary, exit_zero)


def status(summary: Summary, exit_zero: bool) -> int:
    if (summary.new or summary.no_longer_judged) and not exit_zero:
        return 1
    return 3 if summary.problems or summary.silent_backends() or summary.stopped else 0


def _mark_known(summary: Summary, known: Sequence[Finding], replaced: bool) -> None:
    """Mark findings that were accepted since an earlier run, or that it stored after its last report.

    `replaced` says that these are other known findings than the earlier run's, which then no longer count.
    """
    by_id = {finding.id: finding for finding in known}
    for finding in summary.findings.values():
        if (same := by_id.get(finding.id)) and same.analysis.triggers == finding.analysis.triggers:
            finding.standing.known, finding.standing.link = True, same.standing.link
        elif replaced and not finding.standing.intended:
            finding.standing.known = False


def _fresh(given: dict[str, Any]) -> Settings:
    if "shard" in given and "seed" not in given:
        raise UsageError("--shard needs --seed, the same for every shard, since they share out its cases")
    usual: dict[str, Any] = {"seed": secrets.randbelow(10**6)}
    if not given.keys() & {"cases", "ops", "full_size"}:  # those ask about single operators
        usual["max_calls"] = None
    settings = Settings(**usual | given)
    if "jobs" not in given:
        settings = dataclasses.replace(settings, jobs=planning.usual_jobs(settings))
    unbounded = settings.time is None and settings.cases is None
    return dataclasses.replace(settings, time=DEFAULT_SECONDS) if unbounded else settings


def _resumed(earlier: report_file.Report, given: dict[str, Any], folder: Path) -> Settings:
    if earlier.merged:
        raise UsageError(f"a merged campaign cannot resume. Resume its parts: {' '.join(earlier.merged)}")
    old = resuming.relocated(Settings.from_json(earlier.settings), earlier.folders, folder)
    for name, value in given.items():
        if name not in _MAY_CHANGE:
            old = resuming.with_field(old, name, value)
    if "cases" in given and old.cases is None:
        raise UsageError("that campaign ran for a time, so it cannot resume with --cases")
    new = dataclasses.replace(old, **{name: value for name, value in given.items() if name in _MAY_CHANGE})
    # `--time` is how much longer to run; without it, the campaign uses up the time that it was first given.
    return dataclasses.replace(new, time=earlier.seconds + given["time"]) if "time" in given else new


def _opening(summary: Summary, settings: Settings, folder: Path) -> str:
    ops = {op for backend in summary.backends for op in backend.ops}
    names = ", ".join(backend.name for backend in summary.backends)
    workers = settings.scheduler or count(settings.jobs, "job")
    where = f"{settings.device}, {workers}, seed {settings.seed}"
    if settings.shard[1] > 1:
        where += ", shard {}/{}".format(*settings.shard)
    return f"Testing {count(len(ops), 'operator')} on {names} ({where}) into {folder}"
