"""Runs executors in a supervised process, which a crash, a hang or a poisoned device may take with it."""

import faulthandler
import gc
import importlib
import inspect
import logging
import math
import multiprocessing
import multiprocessing.connection
import os
import pickle
import resource
import shutil
import signal
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil
import torch

from difftest.core.errors import UsageError
from difftest.core.fingerprint import device_type
from difftest.core.runtime import accelerators, children, internals, precision
from difftest.core.runtime.accelerators import Poisoned
from difftest.core.text.printable import excerpt
from difftest.engine.execution.heartbeat import Heartbeat, Reading, Stage
from difftest.engine.workers import output, processes
from difftest.engine.workers.executor import Executor

_log = logging.getLogger(__name__)
Executors = Callable[[], Mapping[str, Executor]]

# A process's first compilation also probes the CPU and precompiles headers, which takes minutes on a busy machine.
BUILD_SECONDS = 600.0
# However short the timeout, eager has this long: its first call in a process loads much of torch.
_EAGER_SECONDS = 10.0
_CACHES = {"TORCHINDUCTOR_CACHE_DIR": "inductor", "TRITON_CACHE_DIR": "triton"}  # folders, by their variables
_CACHE_BYTES = 1 << 29
_WEIGH_SECONDS = 60.0
_POLL_SECONDS = 0.05
_LOST_THREADS = (
    "the call waited {:g} seconds for another thread. isolate=True forks this process, and a fork has none of its "
    "threads, so a thread pool or an OpenMP team that was already running never answers. Leave out isolate=True, or "
    "put the kernel in a dict in a file and use `difftest run --backend FILE.py:NAME`, which tells this from a hang."
)


class OutOfTime(Exception):
    """The campaign's time ran out."""


class Died(Exception):
    """A sandbox ended in a request. `kind` is "crash" or "hang"; `memory` is the limit that it went over, if any."""

    def __init__(self, kind: str, how: str, doing: Reading, memory: int | None = None) -> None:
        super().__init__(how)
        self.kind, self.doing, self.memory = kind, doing, memory
        self.output = ""  # the end of what it printed during the request
        # Whether it ran out of memory, by our limit or the system's. Any earlier call may have brought that about.
        self.exhausted = memory is not None
        # Whether most of the memory that it gained was taken before the call in which it died.
        self.leaked = False

    @classmethod
    def poisoned(cls, fault: Poisoned, doing: Reading) -> "Died":
        return cls("crash", f"a fault on the device: {fault}", doing)


@dataclass
class _Growth:
    """A process's resident memory in bytes, as its supervisor has seen it now and then."""

    first: int = 0  # when it was first seen in a call of the backend
    earlier: int = 0  # when it was last seen before what it is doing now
    latest: int = 0
    doing: Reading | None = None

    def see(self, used: int, doing: Reading) -> None:
        if doing != self.doing:
            self.earlier = self.latest
        self.latest, self.doing = used, doing
        if doing.stage is Stage.BACKEND:
            self.first = self.first or used

    def mostly_earlier(self, limit: int) -> bool:
        return 0 < self.first < limit and self.earlier - self.first > (limit - self.first) / 2


@dataclass(frozen=True, slots=True)
class Limits:
    """What a sandbox may take before it is ended."""

    timeout: float = 30.0  # seconds for one run
    memory: int = 8 << 30  # bytes for one sandbox


@dataclass(frozen=True, slots=True)
class _Item:
    """One value that the method yielded or returned. More answers follow."""

    value: Any


@dataclass(frozen=True, slots=True)
class _End:
    """The last answer to a request, with what the method raised, if anything."""

    error: Exception | Poisoned | None = None
    spent: bool = False  # whether it left the device poisoned, in some try that was allowed to fail


class InProcess:
    """A `Sandbox` with no protection, for `check` and `compare`: closures work and starting is free."""

    protects = False

    def __init__(self, executors: Executors) -> None:
        self._executors = executors()
        self.timeout = math.inf

    def stream(
        self, backend: str, method: Callable[..., Any], arguments: tuple[Any, ...], deadline: float
    ) -> Iterator[Any]:
        items, end = _answers(self._executors[backend], method, arguments), object()
        try:
            while (item := internals.with_python_warnings(lambda: next(items, end))) is not end:
                yield item
                if time.monotonic() > deadline:
                    raise OutOfTime
        except Poisoned as fault:
            if fault.probe:  # it names its own call
                raise
            raise Died.poisoned(fault, self._executors[backend].heartbeat.read()) from fault.__cause__

    def close(self, why: str = "") -> None:
        """There is no process to end."""


class Sandbox:
    """A worker's handle on the process that runs its executors. It starts one when a request needs it."""

    protects = True

    def __init__(
        self,
        executors: Executors,
        device: torch.device | str,
        scratch: Path,
        limits: Limits,
        worker: int = 0,
        fork: bool = False,
    ) -> None:
        """`fork` is for executors that cannot be pickled. A vendor's `device` is a mere name until they are made."""
        self._executors, self._device, self._scratch, self._limits = executors, device, scratch, limits
        self._worker, self._fork = worker, fork
        # Eager loads this, and sympy, at its first call. That takes most of a second, in every new process.
        importlib.import_module("torch.fx.experimental.symbolic_shapes")
        self._heartbeat = Heartbeat(multiprocessing.RawArray("d", 4))
        self._child: children.Server | None = None
        self._output: output.Output
        self._growth = _Growth()
        self._inherited, self._lost_threads = 0, False  # the memory and the threads of the process that was forked
        self._forks_fail = False  # whether the accelerator has refused to open in a fork
        self._looked = 0.0
        self._weighed = time.monotonic()
        self.timeout = limits.timeout

    def stream(
        self, backend: str, method: Callable[..., Any], arguments: tuple[Any, ...], deadline: float
    ) -> Iterator[Any]:
        """What a method of the backend's executor yields. Raises `Died` if the process does."""
        self._replace_if_due()
        child = self._child = self._child or self._start(deadline)
        self._heartbeat.write(Stage.OURS)
        self._output.take()  # what earlier requests printed says nothing of this one
        finished, why = False, "its request was given up halfway"
        try:
            child.send((backend, method, arguments))
            while isinstance(answer := self._next(child, deadline), _Item):
                yield answer.value
            if isinstance(answer.error, Poisoned):
                raise Died.poisoned(answer.error, self._heartbeat.read())
            finished, why = not answer.spent, "its device is poisoned"
            if answer.error:
                raise answer.error
        except Died as death:
            why = f"{death}, in {method.__name__} on {backend}, at stage {death.doing.stage.name}"
            death.output = self._output.take()
            if death.output:  # for the traceback, where nothing catches it
                death.add_note("\n".join(["Its last output:", *excerpt(death.output, 40)]))
            raise
        finally:
            if not finished:
                self.close(why)

    def close(self, why: str = "it is no longer needed") -> None:
        """Ends the process. The next request starts a new one."""
        if self._child is not None:
            child, self._child, self._growth = self._child, None, _Growth()
            child.kill()
            self._output.close()
            _log.info("ended the sandbox of worker %d (process %d): %s", self._worker, child.pid, why)

    def _replace_if_due(self) -> None:
        if self._child is not None and (why := self._child.why_replace()):
            self.close(why)
        if time.monotonic() > self._weighed + _WEIGH_SECONDS:
            self._weighed = time.monotonic()
            caches = [self._scratch / name for name in _CACHES.values()]
            if sum(map(_size, caches)) > _CACHE_BYTES:
                self.close("the compilers' caches are being emptied")  # the process remembers what it has written
                for cache in caches:
                    shutil.rmtree(cache, ignore_errors=True)

    def _start(self, deadline: float) -> children.Server:
        self._scratch.mkdir(parents=True, exist_ok=True)
        self._output = output.Output()
        method = children.Start.FORK if self._fork else processes.start_method(self._device)
        method = children.Start.SPAWN if self._forks_fail else method
        arguments = self._executors, self._heartbeat, self._scratch, self._output.writer
        child = self._child = children.Server(method, _serve, *arguments)
        if self._fork:  # the user's own process was forked, and it may hold any amount of memory
            self._inherited = psutil.Process().memory_info().rss
            self._lost_threads = bool(processes.other_threads())
        _log.info("started a sandbox for worker %d (process %d) by %s", self._worker, child.pid, method.value)
        if method is children.Start.FORK and device_type(self._device) != "cpu" and not self._opens(child, deadline):
            self._forks_fail = True
            self.close("the device did not open in a fork")
            return self._start(deadline)
        return child

    def _opens(self, child: children.Server, deadline: float) -> bool:
        """Whether it can make its executors. Some drivers start as they are imported, and then refuse every fork."""
        self._heartbeat.write(Stage.EAGER)
        child.send(None)
        try:
            answer = self._next(child, deadline)
        except Died:
            return False
        except OutOfTime:
            self.close("time ran out as it started")
            raise
        return isinstance(answer, _End) and answer.error is None

    def _next(self, child: children.Server, deadline: float) -> _Item | _End:
        """Waits for an answer, and meanwhile takes the process's output and holds it to its limits."""
        while True:
            patience = max(self._looked + _POLL_SECONDS - time.monotonic(), 0.0)
            ready = multiprocessing.connection.wait([child.connection, self._output.reader], patience)
            if self._output.reader in ready:
                self._output.drain()
            try:
                if child.connection in ready and (pickled := child.receive()) is not None:
                    answer: _Item | _End = pickle.loads(pickled)
                    return answer
            except children.Gone:
                raise self._crash(child) from None
            if time.monotonic() >= self._looked + _POLL_SECONDS:
                self._looked = time.monotonic()
                if child.exit_code() is None:
                    self._enforce_limits(child, deadline)
                elif not child.connection.poll():  # a process that it started holds the pipe open
                    raise self._crash(child)

    def _crash(self, child: children.Server) -> Died:
        code = child.exit_code(timeout=5)
        death = Died("crash", f"the process {child.ending()}", self._heartbeat.read())
        death.exhausted = code == -signal.SIGKILL  # as Linux ends a process when memory runs out
        return death

    def _seconds_for(self, stage: Stage) -> float:
        if stage is Stage.EAGER:
            return max(self.timeout, self._limits.timeout, _EAGER_SECONDS)
        return self.timeout if stage is Stage.BACKEND else max(self.timeout, BUILD_SECONDS)

    def _enforce_limits(self, child: children.Server, deadline: float) -> None:
        doing, now = self._heartbeat.read(), time.monotonic()
        limit = self._seconds_for(doing.stage)
        if now > deadline:
            raise OutOfTime
        if now - doing.since > limit:
            if self._lost_threads and child.awaits_a_thread():
                raise UsageError(_LOST_THREADS.format(limit))
            raise Died("hang", f"no answer after {limit:g} seconds", doing)
        self._growth.see(child.memory(), doing)
        most = self._limits.memory
        if self._growth.latest > most + self._inherited:
            death = Died("crash", f"it took more than {most / 2**30:.3g} GiB of memory", doing, most)
            death.leaked = self._growth.mostly_earlier(most + self._inherited)
            raise death


def _answers(executor: Executor, method: Callable[..., Any], arguments: tuple[Any, ...]) -> Iterator[Any]:
    """Each item that the method yields, or else the one value that it returns."""
    try:
        if inspect.isgeneratorfunction(method):
            yield from method(executor, *arguments)
        else:
            yield method(executor, *arguments)
    except Exception:
        accelerators.raise_if_poisoned(executor.device)
        raise


def _size(folder: Path) -> int:
    with children.logged(OSError):  # files come and go
        return sum(path.stat().st_size for path in folder.rglob("*"))
    return 0


def _serve(parent: children.Parent, make: Executors, heartbeat: Heartbeat, scratch: Path, printed: Connection) -> None:
    """The main function of a sandbox's process. A request of None only makes the executors."""
    output.redirect(printed)
    faulthandler.disable()  # pytest's would write a crash to the user's terminal
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Caches stay on, since some bugs need them, but in a folder of the campaign's own.
    os.environ.update({variable: str(scratch / name) for variable, name in _CACHES.items()})
    torch.set_num_threads(1)
    executors: Mapping[str, Executor] = {}
    while True:
        request = parent.receive()
        try:
            if not executors:
                executors = make()
                # torch leaves millions of objects behind it, and compilers make enough garbage to scan them often.
                gc.freeze()
                gc.set_threshold(50_000, 20, 20)
            if (asked := pickle.loads(request)) is None:
                parent.send(_End())
                continue
            backend, method, arguments = asked
            executors[backend].supervise(heartbeat)
            device = executors[backend].device
            # A forked parent, or a tracer that failed halfway, may have left gradients off.
            with precision.pinned(device), torch.enable_grad():
                for item in _answers(executors[backend], method, arguments):
                    parent.send(_Item(item))
            parent.send(_End(spent=accelerators.fault(device) is not None))
        except (Poisoned, UsageError) as error:
            parent.send(_End(error))
        except Exception:
            parent.send(_End(RuntimeError(traceback.format_exc())))
