"""Interrupts work in this process at a deadline, much as Ctrl-C would."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from types import FrameType

_RETRY_SECONDS = 0.2
# What was interrupted has this long to clean up. If it is still running then, it has swallowed the interruption.
_UNWIND_SECONDS = 5.0


class TimeIsUp(BaseException):
    """Like `KeyboardInterrupt`, it is no `Exception`, which a compiler would take for a failure of its own."""


@contextlib.contextmanager
def until(deadline: float) -> Iterator[None]:
    """Raises `TimeIsUp` inside the block once `time.monotonic()` is past the deadline.

    Python handles signals only on the main thread, and only between two calls of native code.
    """
    if math.isinf(deadline) or threading.current_thread() is not threading.main_thread():
        yield
        return
    start = time.monotonic()
    handler = signal.signal(signal.SIGALRM, _interrupt)
    left, interval = signal.setitimer(signal.ITIMER_REAL, max(deadline - start, 1e-3), _RETRY_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        if left:  # the caller has an alarm too, as pytest-timeout does
            signal.setitimer(signal.ITIMER_REAL, max(left - (time.monotonic() - start), 1e-3), interval)


def _interrupt(number: int, frame: FrameType | None) -> None:
    while frame is not None:
        # A module that is half imported, or a setting that is half restored, would outlast the call.
        if frame.f_code.co_name in ("_find_and_load", "__enter__", "__exit__", "__del__"):
            return
        frame = frame.f_back
    signal.setitimer(signal.ITIMER_REAL, _UNWIND_SECONDS, _RETRY_SECONDS)
    raise TimeIsUp
