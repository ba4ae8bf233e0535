"""A pool on a Dask distributed cluster. Each Dask worker takes one task at a time, and may come or go."""

import logging
import os
import pickle
import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from difftest.core.errors import UsageError, first_line
from difftest.core.runtime import children
from difftest.engine.workers import agent
from difftest.engine.workers.pools import PoolGone, answered, best_suited
from difftest.engine.workers.tasks import Task, Worker

_log = logging.getLogger(__name__)
# How long a cluster may have no worker. A batch queue can take a while to start one.
PATIENCE_SECONDS = 900.0
_CENSUS_EVERY = 1.0
_POLL_SECONDS = 0.01


class DaskPool:
    """Hands tasks to agents, each with the worker that `make(scratch, number)` gives it. `make` must pickle."""

    def __init__(self, scheduler: str, make: Callable[[Path, int], Worker]) -> None:
        try:
            import distributed
        except ImportError:
            raise UsageError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
        try:
            self._client: Any = distributed.Client(scheduler, set_as_default=False)
        except Exception as error:
            raise UsageError(
                f"no Dask scheduler answers at {scheduler} ({first_line(error)}). `dask scheduler` prints its address."
            ) from None
        level = logging.getLogger("difftest").getEffectiveLevel()
        self._assignment = agent.Assignment(secrets.token_hex(8), make, os.getcwd(), level)
        self._numbers: dict[str, int] = {}  # by address: its place among its machine's workers
        self._busy: dict[str, tuple[Task, Any]] = {}
        self._waiting: list[Task] = []
        self._last_backends: dict[str, str] = {}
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
        with children.logged(Exception):  # the cluster may have gone first
            if self._client.status == "running":
                self._client.run(agent.dismiss, self._assignment.campaign, on_error="ignore", callback_timeout=30)
        self._busy.clear()
        self._client.close()

    def _census(self) -> None:
        """Notes which workers have come and gone."""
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
                _log.info("the Dask worker at %s has joined", address)
        if present:
            self._staffed = self._counted
        elif self._counted - self._staffed > PATIENCE_SECONDS:
            raise PoolGone(f"the cluster had no worker for {PATIENCE_SECONDS:g} seconds")

    def _hand_out(self) -> None:
        while self._waiting and (free := [address for address in self._numbers if address not in self._busy]):
            task = self._waiting.pop(0)
            address = best_suited(free, self._last_backends, task)
            arguments = self._assignment, self._numbers[address], pickle.dumps(task)
            try:
                future = self._client.submit(agent.perform, *arguments, workers=[address], pure=False)
            except Exception as error:
                raise PoolGone(f"the scheduler was lost ({first_line(error)})") from None
            self._busy[address], self._last_backends[address] = (task, future), task.backend

    def _result(self, address: str) -> Task:
        task, future = self._busy.pop(address)
        answer, records = None, []
        if future.status == "error" and isinstance(error := future.exception(), ImportError):
            raise UsageError(f"the worker at {address} needs difftest installed: {first_line(error)}")
        if future.status == "finished":
            with children.logged(Exception):  # the worker may go while it holds the answer
                answer, records = self._client.sync(self._fetch, future, callback_timeout=30)
        for record in records:
            children.log_here(record)
        if answer is None:
            _log.info("lost the worker at %s, or its agent, in %s on %s", address, task.name, task.backend)
            task.lost = True
            return task
        try:
            return answered(task, answer)
        except UsageError as error:
            raise UsageError(f"on the worker at {address}: {error}") from None

    async def _fetch(self, future: Any) -> Any:
        """`future.result` puts no limit on waiting for a lost answer to be computed again."""
        return await future


def _host(address: str) -> str:
    return address.rpartition(":")[0]
