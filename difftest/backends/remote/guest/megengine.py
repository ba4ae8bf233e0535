"""Runs MegEngine programs. They come as text, from `backends.megengine.program`."""

from __future__ import annotations

import importlib
import os
import platform
from collections.abc import Sequence
from typing import Any

import numpy as np

# Without this, MegEngine's threads spin while they wait, on cores that the campaign was not given.
os.environ.setdefault("MGB_WORKER_MAX_SPIN", "0")
_programs: dict[int, dict[str, Any]] = {}


def describe(error: BaseException) -> dict[str, Any]:
    """The error with its cause, since MegEngine's `AsyncError` says only that its cause is the real error."""
    chain = [error, *filter(None, [error.__cause__])]
    return {"chain": [(type(cause).__name__, str(cause)) for cause in chain]}


def versions() -> dict[str, str]:
    version = importlib.import_module("megengine").__version__
    return {"python": platform.python_version(), "megengine": str(version), "numpy": np.__version__}


def define(number: int, text: str, released: Sequence[int]) -> None:
    for old in released:
        _programs.pop(old, None)
    _programs[number] = {"__name__": "program"}
    exec(compile(text, "<program>", "exec"), _programs[number])


def run(number: int, function: str, given: Sequence[Any]) -> list[Any]:
    scope = _programs[number]
    arrays = [np.frombuffer(raw, kind).reshape(shape).copy() for kind, shape, raw in given]
    return [(out.dtype.name, out.shape, out.tobytes()) for out in scope["run"](scope[function], arrays)]
