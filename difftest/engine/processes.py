"""Child processes that answer requests over a pipe, and never outlive their parent."""

import contextlib
import ctypes
import multiprocessing
import os
import pickle
import signal
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import psutil
import torch

_PR_SET_PDEATHSIG = 1


def context(device: torch.device) -> Any:
    """Forking makes a new worker in milliseconds, but an accelerator's context does not survive it."""
    can_fork = device.type == "cpu" and not torch.cuda.is_initialized() and hasattr(os, "fork")
    return multiprocessing.get_context("fork" if can_fork else "spawn")


def send(connection: Connection, message: object) -> None:
    # Plain pickle: multiprocessing's own would put every tensor in shared memory.
    connection.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))


def receive(connection: Connection) -> Any:
    return pickle.loads(connection.recv_bytes())


class Child:
    """Runs `main(connection, *arguments)`."""

    def __init__(self, starter: Any, main: Callable[..., None], *arguments: Any) -> None:
        self.connection, theirs = starter.Pipe()
        self.process = starter.Process(target=_enter, args=(os.getpid(), main, theirs, *arguments))
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of forking with threads
            self.process.start()
        theirs.close()

    def memory(self) -> int:
        try:
            return int(psutil.Process(self.process.pid).memory_info().rss)
        except psutil.Error:
            return 0

    def kill(self) -> None:
        """With everything that it started, such as a C++ compiler."""
        family: list[psutil.Process] = []
        if self.process.is_alive():
            with contextlib.suppress(psutil.Error):
                family = psutil.Process(self.process.pid).children(recursive=True)
        self.process.kill()
        for member in family:
            with contextlib.suppress(psutil.Error):
                member.kill()
        self.process.join()
        self.connection.close()


def _enter(parent: int, main: Callable[..., None], connection: Connection, *arguments: Any) -> None:
    with contextlib.suppress(OSError, AttributeError):  # Linux only; elsewhere the closed pipe ends it
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(
        signal.SIGINT, signal.SIG_IGN
    )  # Ctrl-C reaches the whole group, and is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if os.getppid() == parent:
        with contextlib.suppress(EOFError, BrokenPipeError, ConnectionResetError):
            main(connection, *arguments)
    os._exit(0)
