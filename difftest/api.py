"""`check` and `compare`: thin doors onto the engine, in the caller's process."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import torch
from hypothesis.strategies import SearchStrategy

from difftest.backends.base import Backend
from difftest.backends.kernels import Refusals
from difftest.core.errors import UsageError
from difftest.core.text import amounts
from difftest.core.tolerances import Tolerances
from difftest.core.verdict import Verdict
from difftest.engine.check import derivatives as differentiating
from difftest.engine.check import search as checking
from difftest.engine.check import sequences, subjects, variables
from difftest.engine.check.conventions import Conventions
from difftest.engine.check.summary import CheckSummary
from difftest.engine.model.clock import Clock
from difftest.semantics import names
from difftest.strategies import public
from difftest.strategies.public import Dtypes, Names, Paths
from difftest.strategies.tensor.limits import Limits

# One value for everything, or a dict of values by dtype or "gradients".
Scoped = Any
Positions = str | int | Iterable[str | int]


def check(
    target: Any,
    *,
    like: Any = None,
    backend: str | Backend | Mapping[Any, Callable[..., Any]] | None = None,
    inputs: Iterable[Any] | SearchStrategy[Any] | None = None,
    dtypes: Dtypes = None,
    layouts: Names = None,
    device: torch.device | str | None = None,
    cases: int | None = None,
    time: float | str | None = None,
    where: Callable[..., object] | None = None,
    sizes: Iterable[int] | Mapping[str, tuple[Iterable[int] | int | None, ...]] | None = None,
    max_elements: int | None = None,
    findings: Literal["first", "all"] = "first",
    seed: int | None = None,
    corpus: Paths = (),
    known: Paths | None = None,
    out: Paths | None = None,
    isolate: bool = False,
    writes: Positions = (),
    clobbers: Positions = (),
    refuses: Refusals = (),
    gradients: bool | Positions | None = None,
    derivatives: str | Iterable[str] | None = None,
    precision: Scoped = None,
    slack: Scoped = None,
    values: Scoped = None,
    strict: bool | Iterable[str] = False,
    rtol: float | None = None,
    atol: float | None = None,
    oracle: Callable[[torch.Tensor, torch.Tensor], object] | None = None,
) -> CheckSummary:
    """Search for a call on which `target` is wrong, and raise `Mismatch` with the smallest one found.

    `target` is an operator or function to run on `backend`, or a kernel that should compute what `like` does.
    `inputs` are example calls to vary, each a tuple of arguments or a dict of keywords, or a Hypothesis strategy
    for such calls. Returns a summary of what was tested, and raises `NothingJudged` if no check passed or failed.
    docs/reference.md has every argument.
    """
    __tracebackhide__ = True
    if cases is not None and cases < 1:
        raise UsageError("cases must be 1 or more")
    if findings not in ("first", "all"):
        raise UsageError(f'findings= is "first" or "all", not {findings!r}')
    if inputs is None and not corpus:  # only an operator says what it takes
        like = names.of_function(like) or like
        if like is None:
            target = names.of_function(target) or target
    gradients, named = variables.split(gradients)
    subject = subjects.Subject.of(target, like, backend, refuses, gradients)
    scope = replace(public.scope(dtypes, layouts, gradients is not False), variables=variables.names(subject, named))
    scope = replace(scope, limits=Limits.of(sizes, max_elements))
    scope = differentiating.scoped(scope, derivatives, subject.backend)
    if gradients and scope.backward:
        subject.demand_backward()
    tolerances = Tolerances.of(precision, slack, values, strict, rtol, atol, oracle)
    calling = Conventions(subject, _listed(writes), _listed(clobbers), where)
    search = checking.Search(subject, calling, scope, tolerances, device, seed, isolate, out)
    summary, judged = search.of_inputs(inputs, corpus, known, cases, time, every_cause=findings == "all")
    for gap in search.gaps(judged, () if dtypes is None else scope.dtypes, gradients):
        warnings.warn(gap, RuntimeWarning, stacklevel=2)
    return summary


def compare(
    target: Any,
    *args: Any,
    backend: str | Backend | Mapping[Any, Callable[..., Any]] | None = None,
    like: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    then: list[Any] | None = None,
    device: torch.device | str | None = None,
    search: bool = True,
    layers: bool = False,
    time: float | str | None = None,
    out: Paths | None = None,
    isolate: bool = False,
    writes: Positions = (),
    clobbers: Positions = (),
    refuses: Refusals = (),
    derivatives: str | Iterable[str] | None = None,
    precision: Scoped = None,
    slack: Scoped = None,
    values: Scoped = None,
    strict: bool | Iterable[str] = False,
    rtol: float | None = None,
    atol: float | None = None,
    oracle: Callable[[torch.Tensor, torch.Tensor], object] | None = None,
) -> Verdict:
    """Judge exactly this call: of an operator, function or module on `backend`, or of a kernel against `like`.

    The arguments are left as they are. Gradients are judged for those that require them. Where a module or function
    fails, or is too deep to be judged whole, its layers and calls are searched, unless `search` is false. The verdict's
    `cause` is then the first place that goes wrong, with a reproducer under `out`. `layers` asks for the table by layer
    even on a pass, and `time` bounds the whole call.

    `then` lists further calls through the same compiled code, and functions that change Python state between them.
    `derivatives` lists those to judge among "backward", "forward" and "second".
    """
    if layers and not search:
        raise UsageError("layers=True looks inside the model, which search=False forbids")
    clock = Clock(None if time is None else amounts.seconds("time", str(time)), target)
    subject = subjects.Subject.of(target, like, backend, refuses, gradients=True).as_called_here()
    tolerances = Tolerances.of(precision, slack, values, strict, rtol, atol, oracle)

    def judge(subject: subjects.Subject, call: sequences.Arguments, inside: bool) -> Verdict:
        calling, scope = Conventions(subject, _listed(writes), _listed(clobbers)), public.scope(gradients=True)
        scope = differentiating.scoped(scope, derivatives, subject.backend)
        judging = checking.Search(subject, calling, scope, tolerances, device, isolate=isolate, out=out)
        return judging.of_call(*call, clock, search and inside, layers)

    if then is None:
        return judge(subject, (args, kwargs or {}), True)
    if derivatives is not None:
        raise UsageError("then= judges a sequence through one build, so it cannot go with derivatives=")
    if isolate:
        raise UsageError("isolate=True runs each call in a new process, so it cannot go with then=")
    return sequences.judged(subject, (args, kwargs or {}), then, judge)


def _listed(given: Positions) -> Sequence[str | int]:
    return [given] if isinstance(given, str | int) else list(given)
