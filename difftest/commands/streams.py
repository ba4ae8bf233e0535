"""The command line's output, and its log. Both take any text, and survive a closed pipe."""

import errno
import io
import logging
import os
import select
import sys
from collections.abc import Iterable
from typing import Any

from rich.console import Console, ConsoleOptions, RenderableType
from rich.highlighter import NullHighlighter
from rich.logging import RichHandler
from rich.segment import Segment

from difftest.core.text.printable import printable

_log = logging.getLogger(__name__)


class _Outlet(io.FileIO):
    """Drops what is written after the pipe or the terminal has closed, so that a command still ends in good order."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if not isinstance(error, ConnectionError) and error.errno != errno.EIO:
                raise
            return len(data)  # this is not logged, since the log is written to these very streams


def protect() -> None:
    """Replace `sys.stdout` and `sys.stderr` by streams that escape what their encoding lacks."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is not None and stream is getattr(sys, f"__{name}__"):  # and not a caller's own
            stream.flush()
            buffer = io.BufferedWriter(_Outlet(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(buffer, stream.encoding, "backslashreplace", line_buffering=True))


def is_closed(console: Console) -> bool:
    """Whether the console's pipe or terminal has closed. A write would tell too, but may be long in coming."""
    poll = select.poll()
    try:
        poll.register(console.file, 0)
    except (OSError, ValueError, TypeError):
        _log.debug("the output is not a file of the system's, so it cannot be watched")
        return False
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0))


class SafeConsole(Console):
    """A console on which no text, whoever wrote it, can steer the terminal."""

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        for segment in super().render(renderable, options):
            yield segment if segment.control else Segment(printable(segment.text), segment.style)


def open_console(verbose: int = 0) -> Console:
    """The console for a command's output. With `verbose`, difftest's log is shown on standard error."""
    console = SafeConsole(highlight=False, width=None if sys.stdout and sys.stdout.isatty() else 160)
    if verbose:
        errors = SafeConsole(stderr=True, width=None if sys.stderr and sys.stderr.isatty() else 160)
        # Only the console that draws the progress display can print above it.
        shared = console.is_terminal and errors.is_terminal
        handler = RichHandler(console=console if shared else errors, highlighter=NullHighlighter(), show_path=False)
        pid = os.getpid()
        handler.addFilter(lambda record: os.getpid() == pid)  # a forked worker must not draw on the terminal
        logger = logging.getLogger("difftest")
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO if verbose == 1 else logging.DEBUG)
    return console
