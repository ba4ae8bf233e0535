"""A worker's view of one backend's executor. If the sandbox dies, the death becomes a result and the rest is rerun."""

import contextlib
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import Concatenate, ParamSpec, TypeVar, cast

from difftest.core import dtypes
from difftest.core.runtime import bisection
from difftest.core.runtime.children import logged
from difftest.core.summary import WorkerNote
from difftest.core.traits import Traits
from difftest.core.verdict import Verdict, fail
from difftest.engine.execution.heartbeat import Stage
from difftest.engine.execution.trials import Failure, Result, Trial, calls_of
from difftest.engine.sampling.sampler import CaseKey
from difftest.engine.workers.executor import Description, Executor
from difftest.engine.workers.sandbox import BUILD_SECONDS, Died, InProcess, Sandbox

_log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item", bound=Trial | CaseKey)
# Each hang costs a whole timeout, so an operator's other cases in the same batch are left undecided after this many.
_MOST_HANGS = 2
# The reproducer of a hang compiles as it calls, so it waits this much longer than the sandbox did.
_COMPILING_SECONDS = 20
# Screening one operator can take many seconds, so choosing a batch gets at most this share of the time that is left.
_CHOOSING_SHARE = 0.1


class OwnCrash(Exception):
    """A process died in difftest's own code, and did so again with nothing else before it."""


class DeviceLost(BaseException):
    """A call has poisoned the device of the user's own process, so nothing can be confirmed or reduced.

    It is not an `Exception`, which Hypothesis would try to shrink.
    """

    def __init__(self, verdict: Verdict, calls: Sequence[str], failure: Failure | None = None) -> None:
        super().__init__(verdict.message)
        self.verdict, self.calls, self.failure = verdict, calls, failure


class ExecutorClient:
    """A worker has one for each backend, through which tasks, the reducer and `check` reach the executor."""

    def __init__(self, host: Sandbox | InProcess, backend: str) -> None:
        self.host, self.backend = host, backend
        self.deadline = math.inf
        self._stage: int | None = None
        self._own_crash: Died | None = None
        self._told_of_crash = False

    def call(self, method: Callable[Concatenate[Executor, P], T], *arguments: P.args, **_: P.kwargs) -> T:
        """Calls a method of the executor, wherever that lives. Arguments are positional."""
        answer: T
        (answer,) = self.host.stream(self.backend, method, arguments, self.deadline)
        return answer

    def stream(
        self, method: Callable[Concatenate[Executor, P], Iterator[T]], *arguments: P.args, **_: P.kwargs
    ) -> Iterator[T]:
        """Like `call`, for a method that yields. Each item arrives as soon as it is ready."""
        return self.host.stream(self.backend, method, arguments, self.deadline)

    @cached_property
    def description(self) -> Description:
        return self.call(Executor.describe)

    @property
    def traits(self) -> Traits:
        return self.description.traits

    def restart(self) -> None:
        """Ends the executor's process, so that the next request meets nothing that earlier calls left behind."""
        self.host.close("the next request needs a fresh process")

    @contextlib.contextmanager
    def impatient(self, timeout: float) -> Iterator[None]:
        """Lowers the time that a run may take."""
        usual, self.host.timeout = self.host.timeout, min(self.host.timeout, timeout)
        try:
            yield
        finally:
            self.host.timeout = usual

    @contextlib.contextmanager
    def stopping_at(self, stage: int | None) -> Iterator[None]:
        """Makes builds stop at one of the backend's stages, except for those that are asked for alone."""
        usual, self._stage = self._stage, stage
        try:
            yield
        finally:
            self._stage = usual

    def settled(self, items: Sequence[Item]) -> Sequence[Item]:
        """The items, with each open case key settled on one draw."""
        if any(isinstance(item, CaseKey) and item.unsettled for item in items):
            seconds = _CHOOSING_SHARE * (self.deadline - time.monotonic()) / len(items)
            with logged(Died):  # running them finds the case key at fault
                return cast(list[Item], list(self.stream(Executor.choose, items, seconds)))
        return items

    def run(self, trial: Trial, layer: int | None = None, quick: bool = False) -> Result:
        """Runs a trial in a build of its own and, unless `quick`, through the entry point that a user would call."""
        return dict(self.examine([trial], not quick, layer)).get(0) or Result(trial.drawn.op)

    def examine(
        self, items: Sequence[Trial | CaseKey], alone: bool = False, layer: int | None = None
    ) -> Generator[tuple[int, Result], None, None]:
        """Each item's index and result. A case key that stands for no case has none."""
        items = self.settled(items)
        self._own_crash = None
        groups, hangs = [list(range(len(items)))], Counter[str]()
        while groups:
            group = groups.pop()
            batch, left = [items[index] for index in group], list(group)
            try:
                for position, result in self.stream(Executor.examine, batch, alone, layer, self._stage):
                    left.remove(group[position])
                    yield group[position], result
            except Died as death:
                if not self.host.protects:
                    culprit = _culprit(death, group, left)
                    raise self.lost(death, [items[i] for i in (left if culprit is None else [culprit])]) from None
                if (culprit := _culprit(death, group, left)) is None:
                    groups += reversed(bisection.split(left, death))
                    continue
                result = self._result_after(items[culprit], death, alone, layer)
                if isinstance(items[culprit], CaseKey):
                    self._record_batch(result, batch)
                    if death.kind == "hang":
                        hangs[result.op] += 1
                yield culprit, result
                left.remove(culprit)
                for index in [index for index in left if hangs[_op(items[index])] >= _MOST_HANGS]:
                    left.remove(index)
                    yield index, _not_run(_op(items[index]))
                if left:
                    groups.append(left)
        # Once is enough to fail a campaign, which stops altogether after a few such problems.
        exploring = any(isinstance(item, CaseKey) or item.exploring for item in items)
        if self._own_crash and not self._told_of_crash and exploring:
            self._told_of_crash = True
            raise OwnCrash(f"on {self.backend}, outside the backend's call") from self._own_crash

    def lost(self, death: Died, suspects: Sequence[Trial | CaseKey]) -> DeviceLost:
        """What is known of a fault on the device where there is no process to replace. This needs only the CPU."""
        trials = [trial for trial in self.stream(Executor.trials, suspects) if trial]
        if len(trials) == 1:
            result = self._post_mortem(trials[0], death)
            return DeviceLost(result.last, calls_of(trials), next(iter(result.failures), None))
        return DeviceLost(fail("crash", f"{death}, in one of {len(trials)} calls built together"), calls_of(trials))

    def _record_batch(self, result: Result, batch: Sequence[Trial | CaseKey]) -> None:
        """Notes on each failure the calls that it ran among, in case it does not fail alone."""
        if result.failures:
            with logged(Died):
                calls = calls_of(list(self.stream(Executor.trials, batch)))
                result.failures = [replace(failure, batch=calls) for failure in result.failures]

    def _result_after(self, item: Trial | CaseKey, death: Died, alone: bool, layer: int | None) -> Result:
        """The result of the item at which a process died. Where earlier calls may be the cause, it runs again first."""
        try:
            (trial,) = self.stream(Executor.trials, [item]) if isinstance(item, CaseKey) else (item,)
        except Died as again:
            return self._unjudged(_op(item), again, "while drawing a case")
        if trial is None:
            return Result(_op(item))
        if not death.exhausted and (death.kind == "hang" or self._in_backend(death)):
            return self._post_mortem(trial, death)
        pieces = [trial]
        if death.exhausted and len(trial.drawn.case.steps) == 1:
            # A leak can add up within one trial, so its checks run apart, and the one that it died in goes first.
            pieces = [replace(trial, checks=[check]) for check in trial.checks]
            pieces.insert(0, pieces.pop(death.doing.check))
        _log.info("running a case of %s again, since earlier calls may have ended the sandbox", trial.drawn.op)
        self.restart()
        result = Result(trial.drawn.op)
        for place, piece in enumerate(pieces):
            try:
                _add(result, self._rerun(piece, alone, layer, fresh=place == 0))
            except Died as again:
                _add(result, self._post_mortem(piece, again))
                return result
            if result.failures:
                break
        if death.memory is not None:
            result.notes[WorkerNote.LEAKED] += 1
        elif not death.exhausted:
            result.notes[WorkerNote.DIED_ONCE] += 1
        return result

    def _rerun(self, trial: Trial, alone: bool, layer: int | None, fresh: bool) -> Result:
        """A process that runs out of memory gets a second try, unless it was `fresh`."""
        try:
            ((_, result),) = self.stream(Executor.examine, [trial], alone, layer, self._stage)
        except Died as death:
            if fresh or not death.exhausted:
                raise
            return self._rerun(trial, alone, layer, fresh=True)
        return result

    def _in_backend(self, death: Died) -> bool:
        """Eager's death is never the backend's fault, unless eager is the backend."""
        stage = death.doing.stage
        return stage in (Stage.BACKEND, Stage.BUILD) or (stage is Stage.EAGER and self.traits.is_eager)

    def _post_mortem(self, trial: Trial, death: Died) -> Result:
        """The result of a trial whose death is taken at face value."""
        op, stage = trial.drawn.op, death.doing.stage
        if death.leaked:
            result = _only(op, Verdict("undecided", message=f"over several calls, {death}"))
            result.notes[WorkerNote.LEAKED] += 1
            return result
        if not self._in_backend(death):
            return self._unjudged(op, death, "in eager" if stage is Stage.EAGER else "in the reference")
        allowance = _COMPILING_SECONDS if self.traits.batch > 1 else 0
        patience = BUILD_SECONDS if stage is Stage.BUILD else self.host.timeout + allowance
        verdict = fail(death.kind, str(death), question="call", tolerance=patience, expected=death.memory)
        try:
            failure = self.call(Executor.post_mortem, trial, death.doing.check, replace(verdict, details=death.output))
        except Died as again:
            return self._unjudged(op, again, f"after the backend's {death.kind}")
        result, case = Result(op, Counter(["fail"]), [failure], failure.verdict), failure.case
        result.exercised = {("dtypes", dtypes.name(item.dtype)) for item in case.inputs}
        result.signatures, result.judged = {case.digest}, {case.digest}
        return result

    def _unjudged(self, op: str, death: Died, where: str) -> Result:
        """The result of a death that is not the backend's."""
        status = "invalid" if death.doing.stage is Stage.EAGER else "undecided"
        # The reference may be too slow or too large for a case, but it has no reason to crash.
        if death.doing.stage is Stage.OURS and death.kind == "crash" and not death.exhausted:
            death.add_note(f"It died {where}, in {op}. A kernel that writes out of bounds can cause that too.")
            self._own_crash = death
        return _only(op, Verdict(status, message=f"{where}, {death}", details=death.output))


def _culprit(death: Died, group: list[int], left: list[int]) -> int | None:
    """Which of the items that are `left` of a group the process died at, if that can be told."""
    if death.doing.slot < 0:
        return left[0] if len(left) == 1 else None
    return group[death.doing.slot] if group[death.doing.slot] in left else None


def _only(op: str, verdict: Verdict) -> Result:
    """The result of a trial of which no check was judged."""
    return Result(op, Counter([verdict.status]), last=verdict, notes=Counter([f"{verdict.status}: {verdict.message}"]))


def _not_run(op: str) -> Result:
    verdict = Verdict("undecided", message="not run, since its operator kept hanging")
    return Result(op, Counter([verdict.status]), last=verdict, notes=Counter([WorkerNote.NOT_RUN]))


def _add(total: Result, part: Result) -> None:
    """Take in the result of further checks of the same trial."""
    for name in (field.name for field in fields(Result) if field.name not in ("op", "last")):
        mine, theirs = getattr(total, name), getattr(part, name)
        setattr(total, name, mine | theirs if isinstance(mine, set | bool) else mine + theirs)
    total.last = part.last


def _op(item: Trial | CaseKey) -> str:
    return item.op if isinstance(item, CaseKey) else item.drawn.op
