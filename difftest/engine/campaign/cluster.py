"""Puts a campaign's workers on a Dask cluster."""

import functools
from pathlib import Path

from difftest.core.runtime.children import logged
from difftest.engine.campaign import planning
from difftest.engine.storage.settings import Settings
from difftest.engine.workers.cluster import DaskPool
from difftest.engine.workers.tasks import Worker


def connect(settings: Settings) -> DaskPool:
    return DaskPool(settings.scheduler, functools.partial(_worker, settings))


def _worker(settings: Settings, scratch: Path, number: int) -> Worker:
    if settings.device == "cpu":
        with logged(Exception):  # an error in the settings comes back from the sandbox, as its first answer
            planning.plan(settings)  # once, so that each forked sandbox starts at once
    return planning.worker(settings, scratch, number)
