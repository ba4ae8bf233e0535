"""Starts, watches and ends the long-lived child processes: workers, sandboxes, Dask agents and other interpreters."""

import contextlib
import ctypes
import enum
import gc
import logging
import logging.handlers
import multiprocessing
import multiprocessing.resource_tracker
import os
import pickle
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import psutil

_log = logging.getLogger(__name__)
# These end a campaign. A job scheduler sends them to every process of a job, and a sandbox that died of one would
# look like a crash, so servers ignore them.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PR_SET_PDEATHSIG = 1
# Compilers never unload what they have built, so a child is due for replacement once it has grown by this much.
_GROWTH_BYTES = 1 << 30
_RECORD = b"L"  # precedes a log record on the pipe; a pickle never starts with it
_server_pid = 0


class Start(enum.Enum):
    """How a `Server` comes to be."""

    FORK = "fork"  # takes milliseconds, and needs nothing to be pickled
    SPAWN = "spawn"  # takes seconds, and inherits no threads and no device
    EXEC = "exec"  # like SPAWN, for a daemon process, which `multiprocessing` allows no children


class Gone(Exception):
    """The pipe to a server is closed, so the server has ended or is about to."""


class Child:
    """A process that this one started. A `Server` starts itself; any other program comes from `subprocess.Popen`."""

    def __init__(self, process: subprocess.Popen[bytes] | BaseProcess) -> None:
        assert process.pid is not None
        self._process, self.pid = process, process.pid
        self._settled_memory = 0

    def exit_code(self, timeout: float | None = 0) -> int | None:
        """None if it is still running after `timeout` seconds. Negative if a signal ended it."""
        if isinstance(self._process, BaseProcess):
            self._process.join(timeout)
            return self._process.exitcode
        try:
            return self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            return None

    def ending(self) -> str:
        """How it ended, once it has."""
        code, names = self.exit_code() or 0, {-int(number): number.name for number in signal.Signals}
        return f"was killed by {names.get(code, f'signal {-code}')}" if code < 0 else f"exited with status {code}"

    def memory(self) -> int:
        try:
            return int(psutil.Process(self.pid).memory_info().rss)
        except psutil.Error:
            return 0

    def cpu_seconds(self) -> float:
        try:
            return float(sum(psutil.Process(self.pid).cpu_times()[:2]))
        except psutil.Error:
            return 0.0

    def awaits_a_thread(self) -> bool:
        """Whether it is blocked on a lock or a condition, as against computing or sleeping. Only Linux says."""
        try:
            return "futex" in Path(f"/proc/{self.pid}/wchan").read_text()
        except OSError:
            return False

    def why_replace(self) -> str:
        """Why it should get no further request, or nothing if it is fit for one."""
        if self.exit_code() is not None:
            return f"it {self.ending()}"
        used = self.memory()
        self._settled_memory = self._settled_memory or used
        return f"it grew to {used / 2**30:.3g} GiB" if used > self._settled_memory + _GROWTH_BYTES else ""

    def kill(self) -> None:
        """Ends it and all that it started: its process group, which holds the orphans, and its process tree."""
        family = []
        if self.exit_code() is None:
            with logged(psutil.Error):
                family = [leader := psutil.Process(self.pid), *leader.children(recursive=True)]
        for member in family:
            with logged(psutil.Error):
                member.kill()
        for group in {self.pid, *(member.pid for member in family)}:
            with logged(OSError):  # most lead no group
                os.killpg(group, signal.SIGKILL)
        self._process.kill()
        self.exit_code(None)


class Server(Child):
    """A child that runs `main(parent, *arguments)`, answers over a pipe, and never outlives this process.

    What it logs under "difftest" comes up the same pipe, at `log_level` or else at this process's level.
    """

    def __init__(self, start: Start, main: Callable[..., None], *arguments: Any, log_level: int | None = None) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        level = logging.getLogger("difftest").getEffectiveLevel() if log_level is None else log_level
        entry = (os.getpid(), level, main, arguments)
        if start is Start.SPAWN:
            with _signals_blocked():  # starting this helper unblocks two of them, so it is started first
                multiprocessing.resource_tracker.ensure_running()
        with theirs, forking(), _signals_blocked():
            if start is Start.EXEC:
                command = [sys.executable, "-P", "-c", f"import {__name__} as c; c._enter_from({theirs.fileno()})"]
                super().__init__(subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]))
                self.send(entry)
            else:
                context: Any = multiprocessing.get_context(start.value)
                process = context.Process(target=_enter, args=(theirs, *entry))
                process.start()
                super().__init__(process)
        # What the server starts stays in its process group, which this shell ends even if we are killed unawares.
        self._sweeper = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -s KILL -- -{self.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def send(self, request: object) -> None:
        """Bytes are taken to be pickled already. If the server has ended, the next `receive` says so."""
        pickled = request if isinstance(request, bytes) else _pickled(request)
        with logged(OSError):
            self.connection.send_bytes(pickled)

    def receive(self, on_record: Callable[[logging.LogRecord], None] | None = None) -> bytes | None:
        """The next answer, still pickled. None if a log record came instead, which is logged here or handed on."""
        try:
            message = self.connection.recv_bytes()
        except (EOFError, OSError) as error:
            raise Gone from error
        if not message.startswith(_RECORD):
            return message
        (on_record or log_here)(pickle.loads(message.removeprefix(_RECORD)))
        return None

    def kill(self) -> None:
        if not self.connection.closed:
            super().kill()
            self.connection.close()
            with self._sweeper:
                self._sweeper.kill()


class Parent:
    """A server's end of the pipe."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._sending = connection, threading.RLock()  # any thread may log

    def receive(self) -> bytes:
        """The next request, still pickled, so that the server can answer one that does not unpickle."""
        return self._connection.recv_bytes()

    def send(self, answer: object, prefix: bytes = b"") -> None:
        with self._sending:
            self._connection.send_bytes(prefix + _pickled(answer))

    def put_nowait(self, record: logging.LogRecord) -> None:
        """Makes this a queue for `QueueHandler`."""
        self.send(record, _RECORD)


def log_here(record: logging.LogRecord) -> None:
    """Gives another process's record to this one's handlers."""
    logging.getLogger(record.name).handle(record)


def is_server() -> bool:
    """Whether this process is a `Server`, whose parent will notice its death."""
    return _server_pid == os.getpid()


@contextlib.contextmanager
def logged(*routine: type[BaseException]) -> Iterator[None]:
    """Like `contextlib.suppress`, but leaves a debug record."""
    try:
        yield
    except routine as error:
        _log.debug("passed over %r", error, stacklevel=3)


@contextlib.contextmanager
def forking() -> Iterator[None]:
    """A fork must not collect its parent's garbage, whose destructors may wait for threads that it lacks."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about forking with threads
            yield
    finally:
        if enabled:
            gc.enable()


@contextlib.contextmanager
def _signals_blocked() -> Iterator[None]:
    """A child inherits the block, which protects it until it has reached `_enter`."""
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)


def _pickled(message: object) -> bytes:
    # Plain pickle: multiprocessing's own would put every tensor in shared memory.
    return pickle.dumps(message, pickle.HIGHEST_PROTOCOL)


def _enter_from(descriptor: int) -> None:
    connection = Connection(descriptor)
    _enter(connection, *pickle.loads(connection.recv_bytes()))


def _enter(connection: Connection, parent_pid: int, level: int, main: Callable[..., None], arguments: Any) -> None:
    global _server_pid
    _server_pid, parent = os.getpid(), Parent(connection)
    gc.freeze()
    gc.enable()
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    os.setpgid(0, 0)
    # A fork inherits its parent's handlers, which would write each record a second time.
    logger = logging.getLogger("difftest")
    logger.handlers, logger.propagate = [logging.handlers.QueueHandler(parent)], False  # type: ignore[arg-type]
    logger.setLevel(level)
    with logged(OSError, AttributeError):  # Linux only; elsewhere the closed pipe ends it
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() == parent_pid:
        with contextlib.suppress(EOFError, ConnectionError):  # the parent has gone, and with it the way to the log
            main(parent, *arguments)
    os._exit(0)
