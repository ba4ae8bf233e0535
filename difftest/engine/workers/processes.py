"""Whether a worker or a sandbox can be forked, or has to be spawned."""

import os
import signal
import sys
import threading
from pathlib import Path

import psutil
import torch

from difftest.core.fingerprint import device_type
from difftest.core.runtime import children


def other_threads() -> set[int]:
    """The system's ids for the threads of this process that a fork would not have."""
    return {thread.id for thread in psutil.Process().threads()} - {threading.get_native_id()}


# No kernel waits for a thread that ran before any backend was loaded, such as pytest-xdist's.
_EARLY_THREADS = other_threads()


def can_fork(device: torch.device | str) -> bool:
    """An accelerator's context does not survive a fork. A worker opens none, and leaves that to its sandboxes."""
    unopened = device_type(device) == "cpu" or (children.is_server() and sys.platform == "linux")
    return unopened and not torch.cuda.is_initialized() and hasattr(os, "fork")


def forks_lose_gradients() -> bool:
    """Autograd refuses to run in a fork once it has started threads for a device, even one that tracing made up."""
    for name in Path("/proc/self/task").glob("*/comm"):
        with children.logged(OSError):  # a thread may end meanwhile
            if name.read_text().startswith("pt_autograd"):
                return True
    return False


def forks_lose_threads() -> bool:
    """Whether a user's code may have a thread pool or an OpenMP team, for which it would wait for ever in a fork."""
    if threading.active_count() > 1:
        return True
    if other_threads() <= _EARLY_THREADS:
        return False
    # OpenBLAS stops its threads at a fork and starts them again when it needs them, so see which are left after one.
    with children.forking():
        if not (pid := os.fork()):
            os._exit(0)
    os.kill(pid, signal.SIGKILL)  # it may be waiting for a lock already
    os.waitpid(pid, 0)
    return not other_threads() <= _EARLY_THREADS


def start_method(device: torch.device | str) -> children.Start:
    forks = can_fork(device) and not forks_lose_gradients() and not forks_lose_threads()
    return children.Start.FORK if forks else children.Start.SPAWN
