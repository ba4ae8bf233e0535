"""`compare(..., then=[...])`: several calls through one compiled function, with Python state changed between them."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from difftest.backends import Compiled
from difftest.backends.inductor.reused import Reused
from difftest.core.case import Function
from difftest.core.errors import UsageError
from difftest.core.verdict import Verdict
from difftest.engine.check.subjects import Subject

Arguments = tuple[Sequence[Any], Mapping[str, Any]]
# Judges one call of a subject. The flag says whether to search inside it for the cause of a failure.
Judge = Callable[[Subject, Arguments, bool], Verdict]
_STALE = "a new torch.compile gets this call right, so it was served by code that an earlier call left"


def judged(subject: Subject, first: Arguments, then: list[Any], judge: Judge) -> Verdict:
    """The verdict of the first call that fails, or else of the first that does not pass, or else of the last."""
    target, backend = subject.target, subject.backend
    if not isinstance(target, Function) or not isinstance(backend, Compiled):
        raise UsageError("then= tests the guards of torch.compile, so it needs a function or module on `compiled`")
    callee, reused = target.callable, Reused(backend, target.callable)
    verdicts = []
    for number, arguments in enumerate(_calls(callee, first, _checked(then, callee)), 1):
        reference = _as_it_is_now(target)
        verdict = judge(replace(subject, target=reference, backend=reused), arguments, False)
        reference.rewind()
        if verdict.status == "fail":
            fresh = judge(replace(subject, target=Function.of(callee)), arguments, True)
            if fresh.status == "fail":
                verdict = fresh
            elif fresh.status == "pass" and number > 1:
                verdict = replace(verdict, notes=(_STALE, *verdict.notes))
        if verdict.status != "pass":
            verdict = replace(verdict, message=f"in call {number}, {verdict.message}")
        if verdict.status == "fail":
            return verdict
        verdicts.append(verdict)
    unjudged = next((verdict for verdict in verdicts if verdict.status != "pass"), None)
    if unjudged is not None:
        return unjudged
    last, excused = verdicts[-1], max(verdict.excused for verdict in verdicts)
    return replace(last, excused=excused, notes=(f"{len(verdicts)} calls were judged", *last.notes))


def _checked(then: list[Any], callee: Callable[..., Any]) -> list[Any]:
    if not isinstance(then, list):
        raise UsageError(f"then= is a list of calls and changes, not a {type(then).__name__}")
    given = (callee,) if isinstance(callee, torch.nn.Module) else ()
    for item in then:
        if not (isinstance(item, tuple | dict) or callable(item)):
            kinds = "a tuple of arguments, a dict of keywords, or a function that changes something"
            raise UsageError(f"each item of then= is {kinds}, not a {type(item).__name__}")
        if callable(item) and not _takes(item, given):
            if given:  # a change to the user's own module would test nothing
                raise UsageError("compare runs a copy of the module, which a change is given: lambda model: ...")
            raise UsageError("a change in then= is called with no arguments")
    return then


def _takes(change: Callable[..., Any], given: tuple[Any, ...]) -> bool:
    try:
        inspect.signature(change).bind(*given)
    except TypeError:
        return False
    except ValueError:  # a builtin without a signature
        return not given
    # `model.eval` would take the copy for nothing, and `model.train` for its flag.
    return not (given and inspect.ismethod(change))


def _calls(callee: Callable[..., Any], first: Arguments, then: list[Any]) -> Iterator[Arguments]:
    """Each call's arguments, once the changes before it are made. A last change is followed by the latest call."""
    latest = first
    yield latest
    for item in then:
        if not callable(item):
            latest = (item, latest[1]) if isinstance(item, tuple) else (latest[0], item)
            yield latest
        elif isinstance(callee, torch.nn.Module):
            item(callee)
        else:
            item()
    if then and callable(then[-1]):
        yield latest


def _as_it_is_now(target: Function) -> Function:
    """Eager must run the very module that is compiled and changed, so it gets a function that calls it."""
    if not isinstance(module := target.callable, torch.nn.Module):
        return target

    @functools.wraps(module.forward)
    def model(*args: Any, **kwargs: Any) -> Any:
        return module(*args, **kwargs)

    return Function(target.name, model, tuple((buffer, buffer.clone()) for buffer in module.buffers()))
