"""The time that one `compare` may take, and what it says meanwhile."""

import gc
import math
import time
from contextlib import AbstractContextManager

import torch

from difftest.core.runtime import audience, time_limit
from difftest.core.text.printable import printable

OUT_OF_TIME = "the search ran out of time; allow it more with time= or --time"
# With no limit on the call, the search inside a model still has this one.
_SEARCH_SECONDS = 300.0
# The search stops by itself with this share of the time left, in which to write down what it has found.
_TO_FINISH = 0.1
# Nothing is interrupted sooner, since a first call spends about this long on imports.
LEAST_SECONDS = 3.0
# Progress is shown from the start for a model of this many weights, and otherwise after this long.
_LARGE, _QUIET_SECONDS = 1_000_000, 5.0


class Clock:
    """Starts as `compare` does. `seconds` bound the whole call."""

    def __init__(self, seconds: float | None = None, model: object = None) -> None:
        self._start, self._seconds = time.monotonic(), math.inf if seconds is None else seconds
        weights = model.parameters() if isinstance(model, torch.nn.Module) else ()
        self._large = sum(weight.numel() for weight in weights) >= _LARGE
        if self._large:
            gc.collect()  # an earlier call's copy of its model may be in a cycle, and Python does not count its bytes

    def limited(self) -> AbstractContextManager[None]:
        """A context that raises `TimeIsUp` when the time is spent, even in the middle of a build."""
        return time_limit.until(self._start + max(self._seconds, LEAST_SECONDS))

    def end_of_search(self) -> float:
        """When a search that begins now should stop."""
        if math.isinf(self._seconds):
            return time.monotonic() + _SEARCH_SECONDS
        return self._start + self._seconds * (1 - _TO_FINISH)

    def say(self, doing: str) -> None:
        elapsed = time.monotonic() - self._start
        if self._large or elapsed > _QUIET_SECONDS:
            audience.current().say(printable(f"difftest [{elapsed:3.0f}s] {doing}"))
