"""The exceptions that difftest raises on purpose."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from difftest.core.text.printable import printable


class UsageError(ValueError):
    """Wrong usage or input. The message names the cause; the command line exits with status 2."""

    __module__ = "difftest"


class Mismatch(AssertionError):
    """A check found something. The message shows the reduced case."""

    __module__ = "difftest"

    def __init__(self, message: str, kind: str = "value", reproducer: Path | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.reproducer = reproducer
        self.findings = [self]  # one for each cause; `kind` and `reproducer` are those of the first
        self.summary: Any = None  # the `CheckSummary` of the search


class NothingJudged(AssertionError):
    """No check passed or failed, so a green result would have meant nothing."""

    __module__ = "difftest"


class OwnFailure(RuntimeError):
    """difftest itself failed, so nothing follows about the backend. The command line exits with status 3."""

    @classmethod
    def of(cls, error: BaseException, doing: str) -> "OwnFailure":
        advice = "Check the installed versions against those that difftest requires, or else please report it."
        return cls(f"difftest itself failed while {doing}: {first_line(error, 400)}\n{advice}")


def unknown(what: str, name: str, known: Iterable[str], otherwise: str = "") -> UsageError:
    """The error for a name that does not exist, with the nearest ones that do."""
    near = difflib.get_close_matches(name, list(known), n=3)
    advice = f"Did you mean {' or '.join(near)}?" if near else otherwise
    return UsageError(f"unknown {what} {name!r}. {advice}".strip())


def first_line(error: BaseException, limit: int = 200) -> str:
    """An exception in one line, for tables and summaries."""
    lines = [line.strip() for line in text_of(error).splitlines() if line.strip()]
    return f"{type(error).__name__}: {lines[0]}"[:limit] if lines else type(error).__name__


def text_of(error: BaseException) -> str:
    """An exception's message, safe to print and store, even if its `__str__` raises."""
    try:
        return printable(str(error))
    except Exception:
        return "<its message cannot be read>"
