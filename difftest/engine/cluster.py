"""A pool on a Dask distributed cluster. Each Dask worker takes one task at a time, and may come or go."""

import contextlib
import os
import pickle
import secrets
import time
from typing import Any

from difftest.core.errors import UsageError, first_line
from difftest.engine import agent
from difftest.engine.pools import PoolGone
from difftest.engine.settings import Settings
from difftest.engine.tasks import Task

# How long a cluster may have no worker. A batch queue can take a while to start one.
PATIENCE_SECONDS = 900.0
_CENSUS_EVERY = 1.0
_POLL_SECONDS = 0.01


class Cluster:
    def __init__(self, settings: Settings) -> None:
        try:
            import distributed
        except ImportError:
            raise UsageError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
        try:
            self._client: Any = distributed.Client(settings.scheduler, set_as_default=False)
        except Exception as error:
            raise UsageError(
                f"no Dask scheduler answers at {settings.scheduler} ({first_line(error)}). "
                "`dask scheduler` prints its address."
            ) from None
        self._settings, self._campaign = settings, secrets.token_hex(8)
        self._numbers: dict[str, int] = {}  # by address: its place among its machine's workers
        self._busy: dict[str, tuple[Task, Any]] = {}
        self._waiting: list[Task] = []
        self._last: dict[str, str] = {}
        self._counted, self._staffed = -_CENSUS_EVERY, time.monotonic()

    @property
    def idle(self) -> int:
        # With no worker it still takes a task, so that the campaign waits and does not think itself done.
        return max(max(len(self._numbers), 1) - len(self._busy) - len(self._waiting), 0)

    def submit(self, task: Task) -> None:
        self._waiting.append(task)
        self._hand_out()

    def collect(self, timeout: float) -> list[Task]:
        deadline = time.monotonic() + timeout
        while True:
            self._census()
            over = [a for a, (_, future) in self._busy.items() if a not in self._numbers or future.done()]
            ended = [self._result(address) for address in over]
            self._hand_out()
            if ended or time.monotonic() > deadline:
                return ended
            time.sleep(_POLL_SECONDS)

    def close(self) -> None:
        with contextlib.suppress(Exception):  # the cluster may have gone first
            if self._client.status == "running":
                self._client.run(agent.dismiss, self._campaign, on_error="ignore", callback_timeout=30)
        self._busy.clear()
        self._client.close()

    def _census(self) -> None:
        if time.monotonic() - self._counted < _CENSUS_EVERY:
            return
        try:
            present = sorted(self._client.nthreads(callback_timeout=60))
        except Exception as error:
            raise PoolGone(f"the scheduler was lost ({first_line(error)})") from None
        self._counted = time.monotonic()
        self._numbers = {address: number for address, number in self._numbers.items() if address in present}
        for address in present:
            if address not in self._numbers:  # it takes the GPU that a lost worker left
                taken = {n for other, n in self._numbers.items() if _host(other) == _host(address)}
                self._numbers[address] = min(set(range(len(taken) + 1)) - taken)
        if present:
            self._staffed = self._counted
        elif self._counted - self._staffed > PATIENCE_SECONDS:
            raise PoolGone(f"the cluster had no worker for {PATIENCE_SECONDS:g} seconds")

    def _hand_out(self) -> None:
        while self._waiting and (free := [address for address in self._numbers if address not in self._busy]):
            task = self._waiting.pop(0)
            # A worker's first build on a backend is slow, so each backend keeps to the workers that it has had.
            address = min(free, key=lambda one: self._last.get(one, task.backend) != task.backend)
            arguments = self._campaign, self._settings, os.getcwd(), self._numbers[address], pickle.dumps(task)
            try:
                future = self._client.submit(agent.perform, *arguments, workers=[address], pure=False)
            except Exception as error:
                raise PoolGone(f"the scheduler was lost ({first_line(error)})") from None
            self._busy[address], self._last[address] = (task, future), task.backend

    def _result(self, address: str) -> Task:
        task, future = self._busy.pop(address)
        answer = None
        if future.status == "error" and isinstance(error := future.exception(), ImportError):
            raise UsageError(f"the worker at {address} needs difftest installed: {first_line(error)}")
        if future.status == "finished":
            with contextlib.suppress(Exception):  # the worker may go while it holds the answer
                answer = self._client.sync(self._fetch, future, callback_timeout=30)
        if answer is None:
            task.lost = True
            return task
        done: Task | UsageError = pickle.loads(answer)
        if isinstance(done, UsageError):
            raise UsageError(f"on the worker at {address}: {done}")
        return done

    async def _fetch(self, future: Any) -> Any:
        """`future.result` puts no limit on waiting for a lost answer to be computed again."""
        return await future


def _host(address: str) -> str:
    return address.rpartition(":")[0]
