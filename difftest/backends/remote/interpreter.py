"""Another Python interpreter, as a child process that answers requests and never outlives this one."""

import atexit
import contextlib
import io
import itertools
import logging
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

from difftest.backends.errors import DidNotRun, NeedsRebuild, Relayed
from difftest.backends.remote.guest import serve
from difftest.core.errors import UsageError
from difftest.core.runtime import children

_log = logging.getLogger(__name__)
# These variables point at this interpreter's packages, which are not the other's.
_NOT_INHERITED = ("PYTHONPATH", "PYTHONHOME")
_KEPT_BYTES = 1 << 14  # of the output of an interpreter that has died
# Errors that the engine tells by their type.
_KNOWN = {kind.__name__: kind for kind in (AssertionError, DidNotRun, NeedsRebuild, NotImplementedError)}


class Foreign(Relayed):
    """An error that was raised in the other interpreter. Each is of a subclass with the name that it had there."""

    declined = False


class InterpreterDied(Relayed):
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
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        # Linux ties the signal for a parent's death to the thread that started the child.
        tied = threading.current_thread() is threading.main_thread()
        command = [path, serve.__file__, f"difftest.backends.remote.guest.{module}", str(os.getpid() * tied)]
        try:
            # It stays in this process's group, so that whatever ends a sandbox ends its interpreter too.
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._stderr, env=environment()
            )
        except OSError as error:
            self._stderr.close()
            raise UsageError(f"{path} cannot be started: {error.strerror}") from error
        assert process.stdin is not None and process.stdout is not None
        self._requests: IO[bytes] = process.stdin
        self._answers: IO[bytes] = process.stdout
        self._child = children.Child(process)
        _log.info("started %s (process %d) for %s", path, process.pid, module)
        self.closed = False
        # The objects that it keeps between requests go by number. It drops those in `released` at the next request.
        self.numbers, self.released = itertools.count(), list[int]()
        # A wrapper or a `sitecustomize` may print first.
        if not any(line.endswith(serve.GREETING) for line in self._answers):
            said = self._last_words()
            self.close()
            raise UsageError(f"{path} is not a Python interpreter that difftest can use: {said}".removesuffix(": "))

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
        """Whether it must be replaced before the next request."""
        if not self.closed and (why := self._child.why_replace()):
            _log.info("replacing %s (process %d): %s", self.path, self._child.pid, why)
            self.close()
        return self.closed

    def close(self) -> None:
        if not self.closed:
            self._child.kill()
            self.disown()

    def disown(self) -> None:
        """Closes the pipes only, as a fork does with its parent's interpreters."""
        self.closed = True
        for stream in (self._requests, self._answers, self._stderr):
            with contextlib.suppress(OSError):  # a new fork must not log yet: its handlers are its parent's
                stream.close()

    def _last_output(self) -> str:
        self._stderr.seek(max(self._stderr.seek(0, os.SEEK_END) - _KEPT_BYTES, 0))
        return self._stderr.read().decode(errors="replace").strip()

    def _last_words(self) -> str:
        return self._last_output()[-1000:].rpartition("\n")[2].strip()

    def _death(self, function: str) -> Exception:
        self._child.exit_code(timeout=5)
        said, output = self._last_words(), self._last_output()
        self.close()
        code = self._child.exit_code() or 0
        if children.is_server() and function != "versions":
            os.write(2, f"{output}\n".encode())  # where the supervisor looks for a crash's last output
            _die_likewise(code)
        how = f"was killed by {signal.strsignal(-code)} (signal {-code})" if code < 0 else f"exited with status {code}"
        error = InterpreterDied(f"the interpreter {how}" + (f"\n{said}" if said else ""))
        if output != said:
            error.add_note(f"Its last output:\n{output}")
        return error


def _die_likewise(code: int) -> None:
    """Ends this sandbox as the interpreter ended, so that its supervisor blames the case that was running."""
    if code < 0:
        with children.logged(OSError, ValueError):  # SIGKILL has no handler
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def _error(account: Mapping[str, Any]) -> Exception:
    error = None
    for name, message in reversed(account["chain"]):
        outer = type(name, (Foreign, _KNOWN[name]) if name in _KNOWN else (Foreign,), {})(message)
        outer.__cause__, error = error, outer
    assert isinstance(error, Foreign)
    error.declined, error.ours = account.get("declined", False), account.get("ours", False)
    error.add_note(f"In the other interpreter:\n{account['traceback']}")
    return error


_RUNNING: dict[tuple[str, str], Interpreter] = {}


def running(path: str, module: str) -> Interpreter:
    """This process's interpreter, started when it is first wanted and again after it has died or worn out."""
    found = _RUNNING.get((path, module))
    if found is None or found.worn():
        found = _RUNNING[path, module] = Interpreter(path, module)
    return found


def versions(path: str, module: str, *arguments: Any, **how: Any) -> dict[str, str]:
    """What `module` says is installed there. It leaves no process that a fork would inherit."""
    if (found := _RUNNING.get((path, module))) is not None and not found.worn():
        return dict(found.ask("versions", *arguments, **how))
    with contextlib.closing(Interpreter(path, module)) as brief:
        return dict(brief.ask("versions", *arguments, **how))


def notes(found: Mapping[str, str]) -> list[str]:
    """The report's line about what `versions` gave."""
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
