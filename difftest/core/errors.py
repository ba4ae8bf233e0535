"""The exceptions that difftest raises on purpose."""

import difflib
from collections.abc import Iterable
from pathlib import Path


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


class NothingJudged(AssertionError):
    """No check passed or failed, so a green result would have meant nothing."""

    __module__ = "difftest"


def unknown(what: str, name: str, known: Iterable[str], otherwise: str = "") -> UsageError:
    """The error for a name that does not exist, with the nearest ones that do."""
    near = difflib.get_close_matches(name, list(known), n=3)
    advice = f"Did you mean {' or '.join(near)}?" if near else otherwise
    return UsageError(f"unknown {what} {name!r}. {advice}".strip())


def first_line(error: BaseException, limit: int = 200) -> str:
    """An exception in one line, for tables and summaries."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return f"{type(error).__name__}: {lines[0]}"[:limit] if lines else type(error).__name__
