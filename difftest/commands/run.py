"""`difftest run`."""

import contextlib
import dataclasses
import functools
import json
import os
import secrets
import signal
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from difftest.core.errors import UsageError
from difftest.core.summary import Summary
from difftest.engine import settings as planning
from difftest.engine import store
from difftest.engine.campaign import Campaign
from difftest.engine.pools import Processes
from difftest.engine.settings import Settings
from difftest.report.terminal import Terminal

DEFAULT_SECONDS = 600.0
# A resumed campaign may be given more time, or another machine's worth of workers; the rest made its cursors.
_MAY_CHANGE = ("time", "cases", "jobs", "timeout", "memory", "known")


def run(given: dict[str, Any], out: Path | None, resume: bool, exit_zero: bool, console: Console) -> int:
    """`given` holds the fields of `Settings` that the user set."""
    earlier = store.read_campaign(out) if resume and out and (out / store.REPORT).exists() else None
    settings = _resumed(earlier, given) if earlier else _fresh(given)
    plan = planning.plan(settings)
    known = plan.known()
    with (
        contextlib.closing(store.Store(out, resume)) as folder,
        contextlib.closing(Terminal(console, folder.folder)) as terminal,
    ):
        summary = earlier or plan.summary()
        summary.settings = settings.to_json()
        console.print(Text(_opening(summary, settings, folder.folder)), soft_wrap=True)
        pool = Processes(
            functools.partial(planning.worker, settings, folder.scratch), settings.jobs, plan.device
        )
        # The store listens first, so that nothing is announced before it is safe.
        campaign = Campaign(summary, plan.schedules(summary), pool, [folder, terminal], known, settings.time)
        if not earlier and settings.known:
            campaign.replay_known()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(
                number, lambda number, _: campaign.stop(f"interrupted by {signal.Signals(number).name}")
            )
        campaign.run()
    return status(summary, exit_zero)


def status(summary: Summary, exit_zero: bool) -> int:
    if summary.new and not exit_zero:
        return 1
    return (
        3 if summary.problems or summary.silent_backends() or summary.stopped.startswith("could not") else 0
    )


def _fresh(given: dict[str, Any]) -> Settings:
    usual = {
        "seed": secrets.randbelow(10**6),
        "jobs": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1,
    }
    settings = Settings(**usual | given)
    unbounded = settings.time is None and settings.cases is None
    return dataclasses.replace(settings, time=DEFAULT_SECONDS) if unbounded else settings


def _resumed(earlier: Summary, given: dict[str, Any]) -> Settings:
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
    where = f"{settings.device}, {settings.jobs} job{'s' * (settings.jobs > 1)}, seed {settings.seed}"
    return f"Testing {len(ops)} operator{'s' * (len(ops) > 1)} on {names} ({where}) into {folder}"
