"""Durations and sizes as people write them."""

import math
import re
import time
from collections.abc import Callable, Mapping

from difftest.core.errors import UsageError

_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_BYTES = {"m": 1 << 20, "mb": 1 << 20, "mib": 1 << 20, "g": 1 << 30, "gb": 1 << 30, "gib": 1 << 30}
_PART = r"(\d+\.?\d*|\.\d+)\s*([a-z]*)"


def seconds(name: str, text: str) -> float:
    return _read(name, text, _SECONDS, "90s, 10m or 8h")


def size(name: str, text: str) -> int:
    return int(_read(name, text, _BYTES, "512M or 8G"))


def _read(name: str, text: str, units: Mapping[str, float], example: str) -> float:
    parts = re.findall(_PART, text.lower())
    whole = not re.sub(_PART, "", text.lower()).strip() and all(unit in units for _, unit in parts)
    if not whole or not (total := sum(float(number) * units[unit] for number, unit in parts)):
        raise UsageError(f"{name} {text!r} is not an amount above zero, such as {example}")
    return total


def deadline(after: float | None) -> Callable[[], bool]:
    """A function that says whether `after` seconds have passed since this call."""
    until = math.inf if after is None else time.monotonic() + after
    return lambda: time.monotonic() > until
