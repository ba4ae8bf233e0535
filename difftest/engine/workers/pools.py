"""Where tasks run: in this process, or in several."""

import logging
import multiprocessing.connection
import pickle
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import torch

from difftest.core.errors import UsageError
from difftest.core.runtime import children
from difftest.engine.workers import processes
from difftest.engine.workers.tasks import Task, Worker

_log = logging.getLogger(__name__)
# A worker with a task watches its sandbox all the time, so one that uses no CPU for this long is stuck.
_STUCK_SECONDS = 120.0
# A task that has lost its worker this often is taken to be the cause, and is given up as a failure of ours.
_MOST_LOSSES = 3
Name = TypeVar("Name")


class PoolGone(Exception):
    """There are no workers left, and none is likely to come."""


@dataclass(frozen=True, slots=True)
class _Problem:
    """A worker's answer when difftest itself failed at a task."""

    traceback: str


class Pool(Protocol):
    """The workers that a campaign hands its tasks to."""

    @property
    def idle(self) -> int:
        """How many tasks it can take now."""

    def submit(self, task: Task) -> None: ...

    def collect(self, timeout: float) -> list[Task]:
        """The tasks that have ended, waiting up to `timeout` seconds for one."""

    def close(self) -> None: ...


class Inline:
    """A pool of one worker in this process, which the caller closes. `check` and the pytest suite use it."""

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
    """A pool of local processes, each with the worker that `make(number)` gives it. It replaces those that die."""

    def __init__(self, make: Callable[[int], Worker], count: int, device: torch.device) -> None:
        self._make, self._device = make, device
        self._children = [self._start(number) for number in range(count)]
        self._busy: dict[int, Task] = {}
        self._last_backends: dict[int, str] = {}
        self._losses: Counter[int] = Counter()  # by the task's number
        self._cpu_times: dict[int, tuple[float, float]] = {}  # when a busy worker's was read, and what it was

    def _start(self, number: int) -> children.Server:
        method = processes.start_method(self._device)
        try:
            child = children.Server(method, serve, self._make, number)
        except OSError as error:
            raise PoolGone(f"a worker could not be started: {error.strerror or error}") from error
        _log.info("started worker %d (process %d) by %s", number, child.pid, method.value)
        return child

    @property
    def idle(self) -> int:
        return len(self._children) - len(self._busy)

    def submit(self, task: Task) -> None:
        free = [number for number in range(len(self._children)) if number not in self._busy]
        number = best_suited(free, self._last_backends, task)
        self._busy[number], self._last_backends[number] = task, task.backend
        self._cpu_times[number] = time.monotonic(), -1.0
        self._children[number].send(task)

    def collect(self, timeout: float) -> list[Task]:
        deadline, ended = time.monotonic() + timeout, list[Task]()
        numbers: dict[Any, int] = {self._children[number].connection: number for number in self._busy}
        while True:  # a log record wakes the wait too
            for connection in multiprocessing.connection.wait(list(numbers), deadline - time.monotonic()):
                number = numbers[connection]
                try:
                    if (answer := self._children[number].receive()) is not None:
                        ended.append(answered(self._busy.pop(number), answer))
                except children.Gone:
                    ended.append(self._replace(number))
            if ended or time.monotonic() >= deadline:
                return ended + [self._replace(number) for number in list(self._busy) if self._is_stuck(number)]

    def _replace(self, number: int) -> Task:
        """Gives back the task that the worker had."""
        child, task = self._children[number], self._busy.pop(number)
        child.exit_code(timeout=1)
        child.kill()
        _log.info("replacing worker %d, which %s in %s on %s", number, child.ending(), task.name, task.backend)
        self._children[number] = self._start(number)
        self._losses[task.number] += 1
        task.lost = self._losses[task.number] < _MOST_LOSSES
        if not task.lost:
            task.problem = f"a task on {task.backend} lost {_MOST_LOSSES} workers, the last of which {child.ending()}"
        return task

    def _is_stuck(self, number: int) -> bool:
        child, (since, before) = self._children[number], self._cpu_times[number]
        if time.monotonic() <= since + _STUCK_SECONDS:
            return False
        self._cpu_times[number] = time.monotonic(), (used := child.cpu_seconds())
        if stuck := used == before and not child.connection.poll():
            _log.info("worker %d is stuck: it used no CPU time in %g seconds", number, _STUCK_SECONDS)
        return stuck

    def close(self) -> None:
        for child in self._children:
            child.kill()


def best_suited(free: Iterable[Name], last_backends: Mapping[Name, str], task: Task) -> Name:
    """A worker's first build on a backend is slow, so each backend keeps to the workers that it has had."""
    return min(free, key=lambda worker: last_backends.get(worker, task.backend) != task.backend)


def answered(task: Task, answer: bytes) -> Task:
    """A task as `serve` sent it back, or as it was handed out and with the problem that it met."""
    try:
        done: Task | UsageError | _Problem = pickle.loads(answer)
    except Exception:
        done = _Problem(traceback.format_exc())
    if isinstance(done, UsageError):
        raise done
    if isinstance(done, _Problem):
        task.problem = done.traceback
        return task
    return done


def serve(parent: children.Parent, make: Callable[[int], Worker], number: int) -> None:
    """The main function of a worker's process. `answered` reads what it sends."""
    torch.set_num_threads(1)
    worker = None
    try:
        while True:
            request = parent.receive()
            try:
                worker = worker or make(number)
                parent.send(worker.perform(pickle.loads(request)))
            except UsageError as error:
                parent.send(error)
            except Exception:
                parent.send(_Problem(traceback.format_exc()))
    finally:
        if worker:
            worker.host.close()
