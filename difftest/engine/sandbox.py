"""Runs a lab in a supervised process, which a crash, a hang or a poisoned device may take with it."""

import contextlib
import faulthandler
import gc
import importlib
import math
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from difftest.core import internals
from difftest.core.errors import UsageError
from difftest.engine import devices, processes
from difftest.engine.lab import Lab
from difftest.engine.runner import Poisoned
from difftest.engine.slate import Reading, Slate, Stage

Labs = Callable[[], Mapping[str, Lab]]

# A process's first compilation also probes the CPU and precompiles headers, which takes minutes on a busy machine.
BUILD_SECONDS = 600.0
# However short the timeout, eager has this long: its first call in a process loads much of torch.
_EAGER_SECONDS = 10.0
# Compiled modules are never unloaded, so a sandbox is replaced once it has grown by this much.
_GROWTH_BYTES = 1 << 30
_CACHE_BYTES = 1 << 29
_WEIGH_SECONDS = 60.0
_LOG_BYTES = 1 << 20
_POLL_SECONDS = 0.05


class OutOfTime(Exception):
    """The campaign's time ran out."""


class Died(Exception):
    """`kind` is "crash" or "hang". `memory` is the limit that it went over, if that was its end."""

    def __init__(self, kind: str, how: str, doing: Reading, memory: int | None = None) -> None:
        super().__init__(how)
        self.kind, self.doing, self.memory = kind, doing, memory


@dataclass(frozen=True, slots=True)
class Limits:
    timeout: float = 30.0  # seconds for one run
    memory: int = 8 << 30  # bytes for one sandbox


class InProcess:
    """The same interface with no protection, for `check` and `compare`: closures work and starting is free."""

    protects = False

    def __init__(self, labs: Labs) -> None:
        self._labs = labs()
        self.timeout = math.inf

    def stream(self, backend: str, method: str, arguments: tuple[Any, ...], deadline: float) -> Iterator[Any]:
        items, end = getattr(self._labs[backend], method)(*arguments), object()
        while (item := internals.with_python_warnings(lambda: next(items, end))) is not end:
            yield item
            if time.monotonic() > deadline:
                raise OutOfTime

    def close(self) -> None:
        """There is no process to end."""


class Sandbox:
    protects = True

    def __init__(
        self, labs: Labs, device: torch.device, scratch: Path, limits: Limits, worker: int = 0, fork: bool = False
    ) -> None:
        """`fork` is for labs that cannot be pickled."""
        self._labs, self._device, self._scratch, self._limits = labs, device, scratch, limits
        self._worker, self._fork = worker, fork
        # Eager loads this, and sympy, at its first call. That takes most of a second, in every new process.
        importlib.import_module("torch.fx.experimental.symbolic_shapes")
        self._slate = Slate(multiprocessing.RawArray("d", 4))
        self._child: processes.Child | None = None
        self._settled = 0
        self._weighed = time.monotonic()
        self.timeout = limits.timeout

    def stream(self, backend: str, method: str, arguments: tuple[Any, ...], deadline: float) -> Iterator[Any]:
        """What a method of the lab yields. Raises `Died` if the process does."""
        child = self._ready()
        self._slate.write(Stage.OURS)
        finished = False
        try:
            processes.send(child.connection, (backend, method, arguments))
            while True:
                tag, item = self._next(child, deadline)
                if tag != "item":
                    break
                yield item
            finished = tag != "poisoned"
            if tag == "poisoned":
                raise Died("crash", f"a fault on the device: {item}", self._slate.read())
            if tag == "raised":
                raise item
        finally:
            if not finished:
                self.close()

    def close(self) -> None:
        """End the process. The next request starts a new one."""
        if self._child is not None:
            self._child.kill()
            self._child, self._settled = None, 0

    def _ready(self) -> processes.Child:
        if self._child is not None:
            used = self._child.memory()
            self._settled = self._settled or used
            if used > self._settled + _GROWTH_BYTES or not self._child.process.is_alive():
                self.close()
        cache = self._scratch / "inductor"
        if time.monotonic() > self._weighed + _WEIGH_SECONDS:
            self._weighed = time.monotonic()
            if _size(cache) > _CACHE_BYTES:
                self.close()  # Inductor remembers what it has written
                shutil.rmtree(cache, ignore_errors=True)
        log = self._scratch / "log"
        if self._child is None:
            self._scratch.mkdir(parents=True, exist_ok=True)
            log.write_bytes(b"")
            arguments = (self._labs, self._slate.cells, self._device, self._scratch, self._worker)
            starter = multiprocessing.get_context("fork") if self._fork else processes.starter(self._device)
            self._child = processes.Child(starter, _serve, *arguments)
        elif log.stat().st_size > _LOG_BYTES:
            log.write_bytes(b"")
        return self._child

    def _next(self, child: processes.Child, deadline: float) -> tuple[str, Any]:
        while not child.connection.poll(_POLL_SECONDS):
            doing, now = self._slate.read(), time.monotonic()
            limit = self.timeout if doing.stage is Stage.BACKEND else max(self.timeout, BUILD_SECONDS)
            limit = max(self.timeout, self._limits.timeout, _EAGER_SECONDS) if doing.stage is Stage.EAGER else limit
            if now > deadline:
                raise OutOfTime
            if now - doing.since > limit:
                raise Died("hang", f"no answer after {limit:g} seconds", doing)
            if child.memory() > (most := self._limits.memory):
                raise Died("crash", f"it took more than {most / 2**30:.3g} GiB of memory", doing, most)
            if not child.process.is_alive() and not child.connection.poll():
                break
        try:
            if child.connection.poll():
                answer: tuple[str, Any] = processes.receive(child.connection)
                return answer
        except (EOFError, OSError):
            pass
        child.process.join(5)
        raise Died("crash", f"the process {_ending(child.process.exitcode or 0)}", self._slate.read())


def _size(folder: Path) -> int:
    with contextlib.suppress(OSError):
        return sum(path.stat().st_size for path in folder.rglob("*"))
    return 0


def _ending(code: int) -> str:
    names = {-int(one): one.name for one in signal.Signals}
    return f"was killed by {names.get(code, f'signal {-code}')}" if code < 0 else f"exited with status {code}"


def _serve(connection: Connection, make: Labs, cells: Any, device: torch.device, scratch: Path, worker: int) -> None:
    log = os.open(scratch / "log", os.O_WRONLY | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    sys.stdout = sys.stderr = open(log, "w", buffering=1, errors="replace")  # noqa: SIM115
    faulthandler.disable()  # pytest's would write a crash to the user's terminal
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Caches stay on, since some bugs need them, but in a folder of the campaign's own.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(scratch / "inductor")
    os.environ["TRITON_CACHE_DIR"] = str(scratch / "triton")
    torch.set_num_threads(1)
    labs: Mapping[str, Lab] = {}
    while True:
        backend, method, arguments = processes.receive(connection)
        try:
            if not labs:
                devices.spread(device, worker)
                labs = make()
                # torch leaves millions of objects behind it, and compilers make enough garbage to scan them often.
                gc.freeze()
                gc.set_threshold(50_000, 20, 20)
            labs[backend].supervise(Slate(cells))
            # A forked parent, or a tracer that failed halfway, may have left gradients off.
            with devices.pinned(device), torch.enable_grad():
                for item in getattr(labs[backend], method)(*arguments):
                    processes.send(connection, ("item", item))
            processes.send(connection, ("done", None))
        except Poisoned as error:
            processes.send(connection, ("poisoned", str(error)))
        except UsageError as error:
            processes.send(connection, ("raised", error))
        except Exception:
            processes.send(connection, ("raised", RuntimeError(traceback.format_exc())))
