"""`check` and `compare`: thin doors onto the engine, in the caller's process."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from hypothesis.strategies import SearchStrategy

from difftest.backends.base import Backend
from difftest.backends.kernels import Refusals
from difftest.core import amounts
from difftest.core.errors import UsageError
from difftest.core.leeway import Leeway
from difftest.core.verdict import Verdict
from difftest.engine import checking, subjects
from difftest.engine.conventions import Conventions
from difftest.strategies import public
from difftest.strategies.public import Dtypes, Names, Paths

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
    seed: int = 0,
    corpus: Paths = (),
    known: Paths | None = None,
    out: Paths | None = None,
    isolate: bool = False,
    writes: Positions = (),
    clobbers: Positions = (),
    refuses: Refusals = (),
    gradients: bool | None = None,
    precision: Scoped = None,
    slack: Scoped = None,
    values: Scoped = None,
    strict: bool | Iterable[str] = False,
    rtol: float | None = None,
    atol: float | None = None,
    oracle: Callable[[torch.Tensor, torch.Tensor], object] | None = None,
) -> None:
    """Search for a call on which `target` is wrong, and raise `Mismatch` with the smallest one found.

    `target` is an operator or function to run on `backend`, or a kernel that should compute what `like` does.
    `inputs` are example calls to vary, each a tuple of arguments or a dict of keywords, or a Hypothesis strategy
    for such calls. Raises `NothingJudged` if no check passed or failed. docs/reference.md has every argument.
    """
    __tracebackhide__ = True
    if cases is not None and cases < 1:
        raise UsageError("cases must be 1 or more")
    subject = subjects.Subject.of(target, like, backend, refuses, gradients)
    scope = public.scope(dtypes, layouts, gradients is not False)
    leeway = Leeway.of(precision, slack, values, strict, rtol, atol, oracle)
    calling = Conventions(subject, _listed(writes), _listed(clobbers), where)
    search = checking.Search(subject, calling, scope, leeway, device, seed, isolate, out)
    if isinstance(inputs, SearchStrategy):
        search.of_strategy(inputs, cases, time)
    else:
        search.of_generator(inputs, corpus, known, cases, time)


def compare(
    target: Any,
    *args: Any,
    backend: str | Backend | Mapping[Any, Callable[..., Any]] | None = None,
    like: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    device: torch.device | str | None = None,
    search: bool = True,
    time: float | str = "5m",
    out: Paths | None = None,
    isolate: bool = False,
    writes: Positions = (),
    clobbers: Positions = (),
    refuses: Refusals = (),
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
    fails, or is too deep to be judged whole, its calls are searched for up to `time` more, unless `search` is false.
    The verdict's `cause` is then the first place that goes wrong, with a reproducer under `out`.
    """
    seconds = amounts.seconds("time", str(time)) if search else 0.0
    subject = subjects.Subject.of(target, like, backend, refuses, gradients=True).as_called_here()
    leeway = Leeway.of(precision, slack, values, strict, rtol, atol, oracle)
    calling = Conventions(subject, _listed(writes), _listed(clobbers))
    judging = checking.Search(subject, calling, public.scope(gradients=True), leeway, device, isolate=isolate, out=out)
    return judging.of_call(args, kwargs or {}, seconds)


def _listed(given: Positions) -> Sequence[str | int]:
    return [given] if isinstance(given, str | int) else list(given)
