"""A campaign's worker on a machine of a cluster, in a process of its own beside Dask's.

Dask's workers are daemons, which `multiprocessing` lets have no children, and have threads, which makes
forking unsafe. An agent is neither, so it runs its sandbox as a local worker does.
"""

import functools
import logging
import os
import shutil
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from difftest.core.runtime import children
from difftest.engine.workers import pools
from difftest.engine.workers.tasks import Worker

_log = logging.getLogger(__name__)
# A campaign that is killed cannot dismiss its agents, which would hold their GPUs for ever.
_IDLE_SECONDS = 600.0
_agents: dict[str, "_Agent"] = {}  # by campaign
_guard = threading.Lock()


@dataclass(frozen=True, slots=True)
class Assignment:
    """What a Dask worker needs in order to start an agent for a campaign."""

    campaign: str
    make: Callable[[Path, int], Worker]  # from a scratch folder and the worker's number on its machine
    folder: str  # where the campaign's relative paths start
    log_level: int


class _Agent:
    """The Dask worker's handle on an agent."""

    def __init__(self, assignment: Assignment, number: int) -> None:
        self.timer: threading.Timer | None = None
        self.scratch = Path(tempfile.mkdtemp(prefix="difftest-"))
        arguments = assignment, self.scratch, number
        self.server = children.Server(children.Start.EXEC, _serve, *arguments, log_level=assignment.log_level)

    def cancel_timer(self) -> None:
        if self.timer:
            self.timer.cancel()


def perform(assignment: Assignment, number: int, task: bytes) -> tuple[bytes | None, list[logging.LogRecord]]:
    """Runs in a Dask worker. Gives the agent's pickled answer, or None if it died, and what it logged meanwhile."""
    campaign, answer, records = assignment.campaign, None, list[logging.LogRecord]()
    with _guard:
        agent = _agents[campaign] = _agents.get(campaign) or _Agent(assignment, number)
        agent.cancel_timer()
    agent.server.send(task)
    try:
        while answer is None:
            answer = agent.server.receive(records.append)
    except children.Gone:
        dismiss(campaign)
        return None, records
    agent.timer = threading.Timer(_IDLE_SECONDS, dismiss, [campaign])
    agent.timer.daemon = True
    agent.timer.start()
    return answer, records


def dismiss(campaign: str) -> None:
    with _guard:
        if agent := _agents.pop(campaign, None):
            agent.cancel_timer()
            agent.server.kill()
            shutil.rmtree(agent.scratch, ignore_errors=True)


def _serve(parent: children.Parent, assignment: Assignment, scratch: Path, number: int) -> None:
    if os.path.isdir(assignment.folder):
        os.chdir(assignment.folder)
    _log.info("started agent %d (process %d) on %s", number, os.getpid(), os.uname().nodename)
    pools.serve(parent, functools.partial(assignment.make, scratch), number)
