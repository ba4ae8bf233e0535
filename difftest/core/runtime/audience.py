"""Where `check` says what it is doing. The pytest plugin listens here, so this module does not import torch."""

import contextlib
import sys
from collections.abc import Iterator


class Audience:
    """Whoever watches a `check`. By default that is standard error, and the caller gets the summary."""

    def say(self, line: str) -> None:
        """Shows progress, or a finding that is still to be reduced."""
        print(line, file=sys.stderr, flush=True)

    def conclude(self, summary: str, statistics: str) -> None:
        """Takes the summary of a finished search, whose first line can stand alone, and Hypothesis' statistics."""


_audiences = [Audience()]


def current() -> Audience:
    return _audiences[-1]


@contextlib.contextmanager
def attending(audience: Audience) -> Iterator[None]:
    _audiences.append(audience)
    try:
        yield
    finally:
        _audiences.remove(audience)
