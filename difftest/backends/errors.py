"""The exceptions with which a backend speaks to the engine, and ways to hold on to an error and look inside it."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


class DidNotRun(Exception):
    """Something else, such as eager, answered in the backend's place, so the result proves nothing."""


class NeedsRebuild(Exception):
    """A shared build cannot serve these sizes. The step is dropped, not judged."""


class Relayed(Exception):
    """An error of another process, which difftest raises here on its behalf."""

    ours = False  # whether it was difftest's own code that failed there


def attempt(function: Callable[..., T], *arguments: Any) -> T | Exception:
    """The call's result or its error. One case's error is kept this way, so that it spoils no other of its batch."""
    try:
        return function(*arguments)
    except Exception as error:
        return error


def unless_failed(result: T | Exception) -> T:
    """The result of an `attempt`. Raises its error if it failed."""
    if isinstance(result, Exception):
        raise result
    return result


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error and those that it wraps, outermost first."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = getattr(error, "inner_exception", None) or error.__cause__
