"""A campaign's worker on a machine of a cluster, in a process of its own beside Dask's.

Dask's workers are daemons, which `multiprocessing` lets have no children, and have threads, which makes
forking unsafe. This process is neither, so it runs its sandbox as a local worker does.
"""

import contextlib
import functools
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from multiprocessing.connection import Connection
from pathlib import Path

from difftest.engine import pools, processes
from difftest.engine import settings as planning
from difftest.engine.settings import Settings

# A campaign that is killed cannot dismiss its agents, which would hold their GPUs for ever.
_IDLE_SECONDS = 600.0
_agents: dict[str, "_Agent"] = {}
_guard = threading.Lock()


class _Agent:
    def __init__(self, settings: Settings, folder: str, number: int) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        self.timer: threading.Timer | None = None
        self._scratch = tempfile.mkdtemp(prefix="difftest-")
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(os.getpid()), str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            cwd=folder if os.path.isdir(folder) else None,  # where the settings' relative paths start
        )
        theirs.close()
        processes.send(self.connection, (settings, Path(self._scratch), number))

    def end(self) -> None:
        if self.timer:
            self.timer.cancel()
        processes.kill_family(self._process.pid, self._process.poll() is None)
        self._process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)


def perform(campaign: str, settings: Settings, folder: str, number: int, task: bytes) -> bytes | None:
    """Runs in a Dask worker, and passes pickles through. None if the agent died."""
    with _guard:
        agent = _agents[campaign] = _agents.get(campaign) or _Agent(settings, folder, number)
        if agent.timer:
            agent.timer.cancel()
    try:
        agent.connection.send_bytes(task)
        answer = agent.connection.recv_bytes()
    except (EOFError, OSError):
        dismiss(campaign)
        return None
    agent.timer = threading.Timer(_IDLE_SECONDS, dismiss, [campaign])
    agent.timer.daemon = True
    agent.timer.start()
    return answer


def dismiss(campaign: str) -> None:
    with _guard:
        if agent := _agents.pop(campaign, None):
            agent.end()


def _serve(connection: Connection) -> None:
    settings, scratch, number = processes.receive(connection)
    # Errors in the settings come back from the sandbox, as the answer to the first task.
    with contextlib.suppress(Exception):
        if settings.device == "cpu":
            planning.plan(settings)  # once, so that each forked sandbox starts at once
    pools.serve(connection, functools.partial(planning.worker, settings, scratch), number)


if __name__ == "__main__":
    processes.enter(int(sys.argv[1]), _serve, Connection(int(sys.argv[2])))
