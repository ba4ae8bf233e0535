"""Seeing calls of a user's plain functions, under whatever name their callers imported them."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from difftest.core.errors import UsageError
from difftest.corpus.recorder.recording import Recording


@contextmanager
def watching_functions(recording: Recording, functions: Iterable[Callable[..., Any]]) -> Iterator[None]:
    watched: dict[CodeType, tuple[str, inspect.Signature]] = {}
    for function in functions:
        plain = inspect.unwrap(function)
        if not inspect.isfunction(plain) or inspect.isgeneratorfunction(plain):
            raise UsageError(
                f"functions= takes plain Python functions, not {function!r}. Operators are recorded "
                "without being named; wrap anything else in a function."
            )
        watched[plain.__code__] = (f"{plain.__module__}.{plain.__qualname__}", inspect.signature(plain))
    if not watched:
        yield
        return
    if sys.getprofile() is not None:
        raise UsageError("functions= needs Python's profiling hook, which is in use. Stop the profiler first.")

    def on_event(frame: FrameType, event: str, _: object) -> None:
        if event == "call" and frame.f_code in watched:
            name, signature = watched[frame.f_code]
            values = frame.f_locals
            bound = signature.bind_partial()
            bound.arguments.update((parameter, values[parameter]) for parameter in signature.parameters)
            recording.add(recording.describe(name, bound.args, bound.kwargs))

    sys.setprofile(on_event)
    try:
        yield
    finally:
        sys.setprofile(None)
