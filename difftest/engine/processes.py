"""Child processes that answer requests over a pipe, and never outlive their parent."""

import contextlib
import ctypes
import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil
import torch

_PR_SET_PDEATHSIG = 1


def can_fork(device: torch.device) -> bool:
    """An accelerator's context does not survive a fork."""
    return device.type == "cpu" and not torch.cuda.is_initialized() and hasattr(os, "fork")


def forks_lose_gradients() -> bool:
    """Autograd refuses to run in a fork once it has started threads for a device, even one that tracing made up."""
    for name in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # a thread may end meanwhile
            if name.read_text().startswith("pt_autograd"):
                return True
    return False


def starter(device: torch.device) -> Any:
    """Forking makes a new worker in milliseconds, where spawning takes seconds."""
    return multiprocessing.get_context("fork" if can_fork(device) and not forks_lose_gradients() else "spawn")


def send(connection: Connection, message: object) -> None:
    # Plain pickle: multiprocessing's own would put every tensor in shared memory.
    connection.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))


def receive(connection: Connection) -> Any:
    return pickle.loads(connection.recv_bytes())


class Child:
    """Runs `main(connection, *arguments)`."""

    def __init__(self, starter: Any, main: Callable[..., None], *arguments: Any) -> None:
        self.connection, theirs = starter.Pipe()
        self.process = starter.Process(target=enter, args=(os.getpid(), main, theirs, *arguments))
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning), _no_collecting():
            self.process.start()  # which warns of forking with threads
        theirs.close()
        # What it starts stays in its process group, which this ends even if we are killed with no warning.
        self._sweeper = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -s KILL -- -{self.process.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def memory(self) -> int:
        try:
            return int(psutil.Process(self.process.pid).memory_info().rss)
        except psutil.Error:
            return 0

    def cpu_seconds(self) -> float:
        try:
            return float(sum(psutil.Process(self.process.pid).cpu_times()[:2]))
        except psutil.Error:
            return 0.0

    def kill(self) -> None:
        """With everything that it started, such as a C++ compiler."""
        if self.connection.closed:
            return
        kill_family(self.process.pid, self.process.is_alive())
        self.process.join()
        self.connection.close()
        self._sweeper.kill()
        with self._sweeper:
            self._sweeper.wait()


@contextlib.contextmanager
def _no_collecting() -> Iterator[None]:
    """A fork must not collect its parent's garbage, whose destructors may wait for threads that it lacks."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def kill_family(pid: int, alive: bool) -> None:
    """A child that went through `enter`: its group holds its orphans, and its tree those that left the group."""
    family = []
    if alive:
        with contextlib.suppress(psutil.Error):
            family = [leader := psutil.Process(pid), *leader.children(recursive=True)]
    for member in family:
        with contextlib.suppress(psutil.Error):
            member.kill()
    for group in {pid, *(member.pid for member in family)}:
        with contextlib.suppress(OSError):  # most lead no group
            os.killpg(group, signal.SIGKILL)


def enter(parent: int, main: Callable[..., None], connection: Connection, *arguments: Any) -> None:
    gc.freeze()
    gc.enable()
    # A job scheduler signals every process of a job. Stopping is the campaign's to do: a sandbox that
    # died of it would look like a crash.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    os.setpgid(0, 0)
    with contextlib.suppress(OSError, AttributeError):  # Linux only; elsewhere the closed pipe ends it
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() == parent:
        with contextlib.suppress(EOFError, BrokenPipeError, ConnectionResetError):
            main(connection, *arguments)
    os._exit(0)
