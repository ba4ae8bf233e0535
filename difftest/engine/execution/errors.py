"""Turns a backend's exception into a verdict."""

import itertools
import re
import subprocess
import traceback
from dataclasses import replace
from typing import Any

from difftest.backends import own_failures
from difftest.backends.base import Backend
from difftest.backends.errors import DidNotRun, NeedsRebuild, causes
from difftest.backends.triton.faults import BadAccess
from difftest.core import transform
from difftest.core.errors import OwnFailure, UsageError, first_line, text_of
from difftest.core.runtime import accelerators
from difftest.core.text.printable import printable
from difftest.core.transform import Transform
from difftest.core.verdict import Verdict, fail

# What varies between two failures of one cause: sizes, addresses, generated names, dtypes and paths.
_PARTICULARS = re.compile(
    r"/[\w./-]+|0x[0-9a-f]+|\b(?:torch\.)?(?:b?float|u?int|complex)\w*|\b(?:double|bool|Half|BFloat16|Float|Double|Long|Int"
    r"|Short|Char|Byte|Bool)\b|\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}|%?\w*\d[\w.]*"
)


class Account(str):
    """An error's whole text and traceback, for `Verdict.details`. Until it is pickled, it has the error too."""

    error: BaseException

    @classmethod
    def of(cls, error: BaseException) -> "Account":
        parts = traceback.format_exception(error)
        for outer, inner in itertools.pairwise(causes(error)):
            if inner is not outer.__cause__:  # Dynamo keeps the real error, but hides it from the traceback
                parts = [*traceback.format_exception(inner), "\nThat error was wrapped in this one:\n\n", *parts]
        account = cls(printable("".join(parts)))
        account.error = error
        return account

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class InAnotherProcess(Exception):
    """Stands for an error that stayed in the process that `isolate=True` started, and holds its text."""


def cause(found: Verdict) -> BaseException | None:
    """What to chain to an exception that reports this verdict."""
    if isinstance(found.details, Account):
        return found.details.error
    return InAnotherProcess(f"\n{found.details}") if found.details else None


def raise_if_ours(backend: Backend, error: BaseException) -> None:
    """Raises if the error is difftest's own or the user's, so that the backend is not blamed for it."""
    if isinstance(error, OwnFailure):
        raise error
    root = [*causes(error)][-1]
    if isinstance(error, DidNotRun | NeedsRebuild) or accelerators.out_of_memory(root):
        return
    try:
        declined = backend.declines(error)
    except Exception as another:
        raise OwnFailure.of(another, f"sorting an error of {backend.name}") from another
    if not declined and isinstance(error, UsageError):
        raise error
    if not declined and own_failures.is_ours(error):
        raise OwnFailure.of(root, f"running {backend.name}") from error


def verdict(backend: Backend, error: BaseException) -> Verdict:
    # A failed command says only what was run. The error that wraps it has the compiler's words.
    root = [error, *(link for link in causes(error) if not isinstance(link, subprocess.CalledProcessError))][-1]
    if accelerators.out_of_memory(root):
        return Verdict("undecided", message="the device ran out of memory")
    if isinstance(error, DidNotRun) or backend.declines(error):
        return Verdict("unsupported", message=first_line(error if isinstance(error, NotImplementedError) else root))
    if isinstance(root, BadAccess):
        return fail("memory", text_of(root), question="call")
    text = first_line(root, 400)
    # A compiler's own first line says only that it failed.
    detail = next((line for line in text_of(root).splitlines()[1:] if "error:" in line), "")
    if detail:
        text += f": {detail.partition('error:')[2].strip()[:200]}"
    # Dynamo names the real error only further down.
    if wrapped := re.search(r"with fake tensors: .*: got (\w+)\(['\"](.*?)(?:\\n|['\"]\))", text_of(root), re.DOTALL):
        text += f": {wrapped[1]}: {wrapped[2][:200]}"
    failure = fail("error", text, question="call", expected=type(error).__name__, actual=essence(text))
    return replace(failure, details=Account.of(error))


def essence(text: str) -> str:
    """What two errors of one cause have in common. A list of `A | B` may come in any order, so it ends there."""
    steady = re.split(r"\w+ \| ", text)[0]
    return re.sub(r"[\W_]+", " ", _PARTICULARS.sub(" ", steady)).strip()[:160]


def of_eagers_derivative(error: BaseException, asked: Transform) -> Verdict:
    """For a call that eager takes, and cannot differentiate in this way. There is then nothing to hold a backend to."""
    if own_failures.is_ours_in_eager(error):
        raise OwnFailure.of(error, "running eager") from error
    how = "lacks" if transform.is_lacking(error) else "fails in"
    return Verdict("unsupported", message=f"eager {how} {asked.mode.words}: {first_line(error)}")


def of_eager(error: BaseException, valid: bool = False) -> Verdict:
    """`valid` says that eager takes the call on the CPU."""
    if own_failures.is_ours_in_eager(error):
        raise OwnFailure.of(error, "running eager") from error
    if isinstance(error, NotImplementedError) and text_of(error).startswith("Could not run"):
        return Verdict("unsupported", message="eager has no kernel for it on this device")
    if accelerators.out_of_memory(error):
        return Verdict("undecided", message="the device ran out of memory")
    if valid:
        return Verdict("unsupported", message=f"eager refuses it on this device only: {first_line(error)}")
    return Verdict("invalid", message=first_line(error))
