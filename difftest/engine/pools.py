"""Where tasks run: in this process, or in several."""

import multiprocessing.connection
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Protocol

import torch

from difftest.core.errors import UsageError
from difftest.engine import processes
from difftest.engine.tasks import Task, Worker

# A worker with a task watches its sandbox all the time, so one that uses no CPU for this long is stuck.
_STUCK_SECONDS = 120.0


class PoolGone(Exception):
    """There are no workers left, and none is likely to come."""


class Pool(Protocol):
    @property
    def idle(self) -> int:
        """How many tasks it can take now."""

    def submit(self, task: Task) -> None: ...

    def collect(self, timeout: float) -> list[Task]:
        """The tasks that have ended, waiting up to `timeout` seconds for one."""

    def close(self) -> None: ...


class Inline:
    """One task at a time, on a worker that stays the caller's."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._tasks: list[Task] = []

    @property
    def idle(self) -> int:
        return 1 - len(self._tasks)

    def submit(self, task: Task) -> None:
        self._tasks.append(task)

    def collect(self, timeout: float) -> list[Task]:
        return [self._worker.perform(self._tasks.pop())] if self._tasks else []

    def close(self) -> None:
        self._tasks.clear()


class Processes:
    """`make(number)` gives each process its worker."""

    def __init__(self, make: Callable[[int], Worker], count: int, device: torch.device) -> None:
        self._make, self._device = make, device
        self._children = [self._start(number) for number in range(count)]
        self._busy: dict[int, Task] = {}
        self._last: dict[int, str] = {}
        self._pulses: dict[int, tuple[float, float]] = {}  # when a busy worker's CPU time was read, and what it was

    def _start(self, number: int) -> processes.Child:
        return processes.Child(processes.starter(self._device), serve, self._make, number)

    @property
    def idle(self) -> int:
        return len(self._children) - len(self._busy)

    def submit(self, task: Task) -> None:
        free = [number for number in range(len(self._children)) if number not in self._busy]
        # A worker's first build on a backend is slow, so each backend keeps to the workers that it has had.
        number = min(free, key=lambda number: self._last.get(number, task.backend) != task.backend)
        self._busy[number], self._last[number] = task, task.backend
        self._pulses[number] = time.monotonic(), -1.0
        try:
            processes.send(self._children[number].connection, task)
        except OSError:
            self._children[number].process.kill()  # `collect` finds it gone

    def collect(self, timeout: float) -> list[Task]:
        self._end_the_stuck()
        numbers = {self._children[number].connection: number for number in self._busy}
        ended = []
        for connection in multiprocessing.connection.wait(list(numbers), timeout):
            number = numbers[connection]
            task = self._busy.pop(number)
            try:
                answer = processes.receive(self._children[number].connection)
            except (EOFError, OSError):
                self._children[number].kill()
                self._children[number] = self._start(number)
                task.lost, answer = True, task
            if isinstance(answer, UsageError):
                raise answer
            ended.append(answer)
        return ended

    def _end_the_stuck(self) -> None:
        for number in self._busy:
            child, (since, before) = self._children[number], self._pulses[number]
            if time.monotonic() > since + _STUCK_SECONDS:
                self._pulses[number] = time.monotonic(), (used := child.cpu_seconds())
                if used == before and not child.connection.poll():
                    processes.kill_family(child.process.pid, alive=True)

    def close(self) -> None:
        for child in self._children:
            child.kill()


def serve(connection: Connection, make: Callable[[int], Worker], number: int) -> None:
    torch.set_num_threads(1)
    worker = make(number)
    try:
        while True:
            task = processes.receive(connection)
            try:
                processes.send(connection, worker.perform(task))
            except UsageError as error:
                processes.send(connection, error)
    finally:
        worker.host.close()
