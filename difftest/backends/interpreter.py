"""Another Python interpreter, as a child process that answers requests and never outlives this one."""

import atexit
import contextlib
import io
import itertools
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

import psutil

from difftest.backends.base import DidNotRun, NeedsRebuild
from difftest.backends.guest import serve
from difftest.core.errors import UsageError

# They point at this interpreter's packages, which are not the other's.
_NOT_INHERITED = ("PYTHONPATH", "PYTHONHOME")
# A compiler never unloads what it has built, so an interpreter is replaced once it has grown by this much.
_GROWTH_BYTES = 1 << 30
# Errors that the engine tells by their type.
_KNOWN = {kind.__name__: kind for kind in (AssertionError, DidNotRun, NeedsRebuild, NotImplementedError)}


class Foreign(Exception):
    """Raised in the other interpreter. Each is of a subclass with the name that it had there."""

    declined = False


class InterpreterDied(Exception):
    """The other interpreter crashed under a process that nothing supervises."""


def find(path: str) -> str:
    """An interpreter from its path, its name on PATH or its virtual environment's folder."""
    given = os.path.expanduser(path)
    found = shutil.which(os.path.join(given, "bin", "python") if os.path.isdir(given) else given)
    if found is None:
        raise UsageError(f"{path!r} is not a Python interpreter: no such program, or virtual environment, exists")
    return os.path.abspath(found)  # its links stay, since they are what makes a virtual environment


def environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}


class Interpreter:
    """Runs the functions of `module`, one of `backends.guest`, in the interpreter at `path`."""

    def __init__(self, path: str, module: str) -> None:
        self.path = path
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # Linux ties the signal for a parent's death to the thread that started the child.
        tied = threading.current_thread() is threading.main_thread()
        command = [path, serve.__file__, f"difftest.backends.guest.{module}", str(os.getpid() * tied)]
        try:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, env=environment()
            )
        except OSError as error:
            self._log.close()
            raise UsageError(f"{path} cannot be started: {error.strerror}") from error
        assert self._process.stdin is not None and self._process.stdout is not None
        self._requests: IO[bytes] = self._process.stdin
        self._answers: IO[bytes] = self._process.stdout
        self._settled = 0
        self.closed = False
        # Names for what it keeps between requests, and those that it may let go of.
        self.numbers, self.released = itertools.count(), list[int]()
        # A wrapper or a `sitecustomize` may print first.
        if not any(line.endswith(serve.GREETING) for line in self._answers):
            said = self._last_words()
            self.close()
            raise UsageError(f"{path} is not a Python interpreter that difftest can use{said and ': '}{said}")

    def ask(self, function: str, *arguments: Any, pickler: Callable[..., pickle.Pickler] = pickle.Pickler) -> Any:
        request = io.BytesIO()
        pickler(request, serve.PROTOCOL).dump((function, arguments))
        try:
            pickle.dump(request.getvalue(), self._requests, serve.PROTOCOL)
            self._requests.flush()
            answer = pickle.load(self._answers)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise self._death(function) from None
        except BaseException:  # such as Ctrl-C, which leaves it in the middle of a request
            self.close()
            raise
        done, value = pickle.loads(answer)
        if not done:
            raise _error(value)
        return value

    def take_released(self) -> list[int]:
        return [self.released.pop() for _ in range(len(self.released))]

    def worn(self) -> bool:
        if self.closed or self._process.poll() is not None:
            return True
        used = psutil.Process(self._process.pid).memory_info().rss
        self._settled = self._settled or used
        return used > self._settled + _GROWTH_BYTES

    def close(self) -> None:
        """With everything that it started, such as a C++ compiler."""
        if self.closed:
            return
        if self._process.poll() is None:
            with contextlib.suppress(psutil.Error):
                for child in psutil.Process(self._process.pid).children(recursive=True):
                    with contextlib.suppress(psutil.Error):
                        child.kill()
        self._process.kill()
        self._process.wait()
        self.disown()

    def disown(self) -> None:
        self.closed = True
        for stream in (self._requests, self._answers, self._log):
            with contextlib.suppress(OSError):
                stream.close()

    def _last_words(self) -> str:
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 1000, 0))
        return self._log.read().decode(errors="replace").strip().rpartition("\n")[2].strip()

    def _death(self, function: str) -> Exception:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        said = self._last_words()
        self.close()
        code = self._process.returncode
        if _supervised() and function != "versions":
            _die_likewise(code)
        how = f"was killed by {signal.strsignal(-code)} (signal {-code})" if code < 0 else f"exited with status {code}"
        return InterpreterDied(f"the interpreter {how}" + (f"\n{said}" if said else ""))


def _supervised() -> bool:
    """Whether this is a campaign's sandbox, which alone leads a process group and leaves stopping to its parent."""
    ignoring = signal.getsignal(signal.SIGTERM) is signal.SIG_IGN
    return ignoring and multiprocessing.parent_process() is not None and os.getpgrp() == os.getpid()


def _die_likewise(code: int) -> None:
    """The supervisor then sees what it would see of a backend in this process, and knows which case was running."""
    if code < 0:
        with contextlib.suppress(OSError, ValueError):  # SIGKILL has no handler
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def _error(account: Mapping[str, Any]) -> Exception:
    error = None
    for name, message in reversed(account["chain"]):
        outer = type(name, (Foreign, _KNOWN[name]) if name in _KNOWN else (Foreign,), {})(message)
        outer.__cause__, error = error, outer
    assert isinstance(error, Foreign)
    error.declined = account.get("declined", False)
    error.add_note(f"In the other interpreter:\n{account['traceback']}")
    return error


_RUNNING: dict[tuple[str, str], Interpreter] = {}


def running(path: str, module: str) -> Interpreter:
    """This process's own, started when it is first wanted and again after it has died or worn out."""
    found = _RUNNING.get((path, module))
    if found is None or found.worn():
        if found is not None:
            found.close()
        found = _RUNNING[path, module] = Interpreter(path, module)
    return found


def versions(path: str, module: str, *arguments: Any, **how: Any) -> dict[str, str]:
    """What `module` says is installed there. It leaves no process that a fork would inherit."""
    if (found := _RUNNING.get((path, module))) is not None and not found.worn():
        return dict(found.ask("versions", *arguments, **how))
    with contextlib.closing(Interpreter(path, module)) as brief:
        return dict(brief.ask("versions", *arguments, **how))


def notes(found: Mapping[str, str]) -> list[str]:
    """For the report, from what `versions` gave."""
    return [f"it runs on {', '.join(f'{name} {version}' for name, version in found.items())}"] if found else []


def run_script(path: str, script: Path) -> None:
    """Raises an error of the name that the script's own has there."""
    with contextlib.closing(Interpreter(path, "script")) as brief:
        brief.ask("run", str(script))


def close_all() -> None:
    while _RUNNING:
        _RUNNING.popitem()[1].close()


def _disown_all() -> None:
    while _RUNNING:
        _RUNNING.popitem()[1].disown()


atexit.register(close_all)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_all)
