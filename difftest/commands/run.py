"""`difftest run`."""

import contextlib
import dataclasses
import functools
import json
import os
import secrets
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from difftest.core.errors import UsageError
from difftest.core.finding import Finding
from difftest.core.summary import Summary
from difftest.engine import settings as planning
from difftest.engine import store
from difftest.engine.baseline import Baseline
from difftest.engine.campaign import Campaign
from difftest.engine.cluster import Cluster
from difftest.engine.pools import Pool, Processes
from difftest.engine.settings import Settings
from difftest.report.overview import count
from difftest.report.terminal import Terminal

DEFAULT_SECONDS = 600.0
# A resumed campaign may be given more time, or another machine's worth of workers; the rest made its cursors.
_MAY_CHANGE = ("time", "cases", "jobs", "timeout", "memory", "known", "baseline", "scheduler")


def run(given: dict[str, Any], out: Path | None, resume: bool, exit_zero: bool, console: Console) -> int:
    """`given` holds the fields of `Settings` that the user set."""
    with contextlib.ExitStack() as stack:
        # A folder is held before it is read, and a new one is not made until all else is known to be right.
        folder = stack.enter_context(contextlib.closing(store.Store(out, resume=True))) if resume else None
        earlier = store.read_campaign(folder.folder) if folder else None
        settings = _resumed(earlier, given) if earlier else _fresh(given)
        baselines = [Baseline.read(Path(settings.baseline))] if settings.baseline else []
        plan = planning.plan(settings)
        known = plan.known()
        pool: Pool | None = None
        if settings.scheduler:
            pool = stack.enter_context(contextlib.closing(Cluster(settings)))
        folder = folder or stack.enter_context(contextlib.closing(store.Store(out)))
        terminal = stack.enter_context(contextlib.closing(Terminal(console, folder.folder)))
        summary = earlier or plan.summary()
        summary.settings = settings.to_json()
        _mark_known(summary, known)
        schedules = plan.schedules(summary)
        console.print(Text(_opening(summary, settings, folder.folder)), soft_wrap=True)
        if pool is None:
            make = functools.partial(planning.worker, settings, folder.scratch)
            pool = stack.enter_context(contextlib.closing(Processes(make, settings.jobs, plan.device)))
        # The store listens before the terminal, so that nothing is announced before it is safe.
        campaign = Campaign(summary, schedules, pool, [*baselines, folder, terminal], known, settings.time)
        campaign.replay_known(always=bool(settings.known))
        for number in (signal.SIGINT, signal.SIGTERM):
            usual = signal.signal(number, lambda one, _: campaign.stop(f"interrupted by {signal.Signals(one).name}"))
            stack.callback(signal.signal, number, usual)
        campaign.run()
    return status(summary, exit_zero)


def status(summary: Summary, exit_zero: bool) -> int:
    if (summary.new or summary.no_longer_judged) and not exit_zero:
        return 1
    return 3 if summary.problems or summary.silent_backends() or summary.stopped else 0


def _mark_known(summary: Summary, known: Sequence[Finding]) -> None:
    """Those accepted since an earlier run, or that it stored after its last report."""
    by_id = {one.id: one for one in known}
    for finding in summary.findings.values():
        if (same := by_id.get(finding.id)) and same.triggers == finding.triggers:
            finding.known, finding.link = True, same.link


def _fresh(given: dict[str, Any]) -> Settings:
    if "shard" in given and "seed" not in given:
        raise UsageError("--shard needs --seed, the same for every shard, since they share out its cases")
    usual: dict[str, Any] = {
        "seed": secrets.randbelow(10**6),
        "jobs": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1,
    }
    settings = Settings(**usual | given)
    unbounded = settings.time is None and settings.cases is None
    return dataclasses.replace(settings, time=DEFAULT_SECONDS) if unbounded else settings


def _resumed(earlier: Summary, given: dict[str, Any]) -> Settings:
    if earlier.merged:
        raise UsageError(f"a merged campaign cannot resume. Resume its parts: {' '.join(earlier.merged)}")
    old = Settings.from_json(earlier.settings)
    for name, value in given.items():
        if name not in _MAY_CHANGE and json.dumps(value) != json.dumps(getattr(old, name)):
            raise UsageError(
                f"that campaign ran with {name} {getattr(old, name)!r}, so it cannot resume with {value!r}"
            )
    if "cases" in given and old.cases is None:
        raise UsageError("that campaign ran for a time, so it cannot resume with --cases")
    new = dataclasses.replace(old, **given)
    # `--time` is how much longer to run; without it, the campaign uses up the time that it was first given.
    return dataclasses.replace(new, time=earlier.seconds + given["time"]) if "time" in given else new


def _opening(summary: Summary, settings: Settings, folder: Path) -> str:
    ops = {op for backend in summary.backends for op in backend.ops}
    names = ", ".join(backend.name for backend in summary.backends)
    workers = settings.scheduler or count(settings.jobs, "job")
    where = f"{settings.device}, {workers}, seed {settings.seed}"
    where += ", shard {}/{}".format(*settings.shard) * (settings.shard[1] > 1)
    return f"Testing {count(len(ops), 'operator')} on {names} ({where}) into {folder}"
