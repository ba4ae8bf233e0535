"""Answers requests from difftest: `python serve.py MODULE PARENT`.

It runs where difftest is not installed, on any Python 3.8 or later, and imports only the standard library.
A request is a function of MODULE and its arguments. MODULE may have `describe`, which adds to an error's account.
"""

from __future__ import annotations

import ctypes
import importlib
import os
import pickle
import signal
import sys
import traceback
import types
from typing import Any

_PR_SET_PDEATHSIG = 1
PROTOCOL = 4  # the newest that every interpreter reads
GREETING = b"\0difftest\n"


def _lend_sources() -> None:
    """Make difftest's modules importable by path, without the packages' own imports or an installed copy."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(here)]
    backends = os.path.dirname(os.path.dirname(here))
    for name, folder in (("difftest", os.path.dirname(backends)), ("difftest.backends", backends)):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [folder]


def _account(error: BaseException) -> dict[str, Any]:
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    summary = "".join(traceback.format_exception_only(type(error), error))  # `str(error)` may raise
    return {"chain": [(type(error).__name__, summary.partition(": ")[2].strip())], "traceback": text}


def main(module: str, parent: int) -> None:
    # The framework may print, so the pipes move to descriptors of their own.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # stopping is difftest's to do
    if parent and sys.platform == "linux":  # elsewhere the closed pipe ends this process
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    _lend_sources()
    answers.write(GREETING)
    guest = None
    while True:
        answers.flush()
        try:
            request = pickle.load(requests)
        except EOFError:
            return
        try:
            guest = guest or importlib.import_module(module)
            function, arguments = pickle.loads(request)
            answer = pickle.dumps((True, getattr(guest, function)(*arguments)), PROTOCOL)
        except Exception as error:
            account = _account(error)
            if describe := getattr(guest, "describe", None):
                account.update(describe(error))
            answer = pickle.dumps((False, account), PROTOCOL)
        pickle.dump(answer, answers, PROTOCOL)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
    os._exit(0)
