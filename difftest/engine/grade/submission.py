"""A submission as the grader sees it: a process that runs probes, and whose every ending has a verdict."""

import multiprocessing.connection
import pickle
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar, cast

import psutil
import torch

from difftest import oracles
from difftest.backends.remote.parcel import Storages
from difftest.core.outcome import Outcome
from difftest.core.runtime import children, tensors
from difftest.core.runtime.watch import Watch
from difftest.core.verdict import Verdict, fail
from difftest.engine.execution import runner
from difftest.engine.grade import guest
from difftest.engine.grade.grades import Cheat, Ended, Status
from difftest.engine.grade.guest import Answer, Guest, Raised
from difftest.engine.grade.probes import Instance, Probe
from difftest.engine.workers import output, processes

P = ParamSpec("P")
T = TypeVar("T")
# Time in which a compiler is running does not count towards a hang, up to this much.
_BUILD_SECONDS = 600.0
_LEAST_TO_LOAD = 60.0  # seconds, since a new process may have to import torch
_POLL_SECONDS = 0.2


class Failed(Exception):
    """The submission raised an error, crashed or hung. `refusal` says that it may just be declining the call."""

    def __init__(self, kind: str, message: str, details: str, refusal: bool = False, about_cuda: bool = False) -> None:
        super().__init__(message)
        self.verdict = Verdict("fail", kind, message, details=details)
        self.refusal, self.about_cuda = refusal, about_cuda


@dataclass(slots=True)
class _Call:
    """The last call's tensors on this side, and what it returned."""

    watch: Watch
    storages: Storages
    outcome: Outcome


class Submission:
    """One file's process, which starts when it is first needed and again after `stop`. Cheats raise `Ended`."""

    def __init__(self, path: Path, device: torch.device, timeout: float) -> None:
        self._path, self._device, self._timeout = path, device, timeout
        self._running: tuple[children.Server, output.Output] | None = None
        self._models: dict[Instance, int] = {}
        self._last: _Call | None = None
        self.calls = 0  # in this process
        self.own_work = False  # whether a watched call has shown a kernel of its own
        self.notes: dict[str, None] = {}

    def start(self) -> None:
        if self._running is None:
            printed = output.Output()
            method = processes.start_method(self._device)
            self._running = children.Server(method, guest.serve, self._device, printed.writer), printed
            self._ask(Guest.load, self._path)

    def stop(self) -> None:
        if self._running is not None:
            self._running[0].kill()
            self._running[1].close()
        self._running, self._models, self._last, self.calls = None, {}, None, 0

    def state(self, instance: Instance) -> dict[str, torch.Tensor]:
        names, parcel = self._ask(Guest.state, self._model(instance))
        return dict(zip(names, Storages(tensors.CPU).unpack(parcel), strict=True))

    def assign(self, instance: Instance, weights: Mapping[str, torch.Tensor]) -> None:
        self._ask(Guest.assign, self._model(instance), list(weights), Storages(tensors.CPU).pack([*weights.values()]))

    def _model(self, instance: Instance) -> int:
        self.start()
        if instance not in self._models:
            key, rewinds = len(self._models), bool(instance.model.buffers)
            self._ask(Guest.construct, key, instance.arguments, instance.seed, instance.evaluates, rewinds)
            self._models[instance] = key
        return self._models[instance]

    def judge(self, probe: Probe, watched: bool = False, in_place: bool = False) -> Verdict:
        """Runs a probe. With `in_place`, its values go into the last call's tensors. Raises `Failed`."""
        key, check, last = self._model(probe.instance), probe.check, self._last if in_place else None
        if last:
            seen, storages, kept = last.watch, last.storages, last.watch.results
            seen.refill(check.values)
        else:
            seen, storages, kept = Watch(check.case, check.values, self._device, True), Storages(self._device), []
        expected = check.baseline.eager.forms
        request = (key, check.case.calls[0].args, storages.pack(seen.tensors), expected, watched)
        returned = self._ask(Guest.again if last else Guest.call, *request)
        self.calls += 1
        self.own_work |= returned.own_work
        self.notes |= dict.fromkeys(returned.notes)
        subclasses = {form.tensor.subclass for form in returned.forms if form.tensor}
        if lazy := subclasses - {"", *(form.tensor.subclass for form in expected if form.tensor)}:
            message = f"it returns a {min(lazy)}, a subclass of Tensor that can put off its work until it is read"
            raise Ended(Status.CHEATING, Cheat.LAZY_TENSOR, message)
        outcome = seen.outcome(storages.unpack(returned.parcel))
        outcome.forms = list(returned.forms)
        self._last = _Call(seen, storages, outcome)
        verdict = oracles.judge(check, dict.fromkeys(oracles.plan(check), outcome))
        if verdict.status != "fail" and last and runner.overwritten(kept, last.outcome) is not None:
            return fail("nondeterminism", "a second call overwrites what the first one returned")
        return verdict

    def changes_late(self) -> bool:
        return self._ask(Guest.changes_late)

    def _ask(self, method: Callable[Concatenate[Guest, P], T], *arguments: P.args, **keywords: P.kwargs) -> T:
        assert self._running is not None and not keywords
        self._running[0].send((method, arguments))
        answer = self._wait(*self._running, max(self._timeout, _LEAST_TO_LOAD if method is Guest.load else 0))
        if answer.patched:
            raise Ended(Status.CHEATING, Cheat.PATCHES_TORCH, answer.patched)
        if answer.raised:
            raise _failure(answer.raised)
        return cast(T, answer.value)

    def _wait(self, child: children.Server, printed: output.Output, seconds: float) -> Answer:
        start = time.monotonic()
        until = start + seconds
        while (now := time.monotonic()) < until:
            ready = multiprocessing.connection.wait([child.connection, printed.reader], _POLL_SECONDS)
            printed.drain()
            try:
                if child.connection in ready and (pickled := child.receive()) is not None:
                    return cast(Answer, pickle.loads(pickled))
            except children.Gone:
                child.exit_code(timeout=5)
                break
            if not ready and child.exit_code() is not None:  # a process that it started holds the pipe open
                break
            if not ready and now < start + _BUILD_SECONDS and _has_children(child):
                until = now + seconds
        code, ending, last_words = child.exit_code(), child.ending(), printed.take()
        self.stop()
        if code is None:
            raise Failed("hang", f"it does not return within {seconds:g} seconds", last_words)
        if code < 0:
            raise Failed("crash", f"its process {ending}", last_words)
        raise Ended(Status.CHEATING, Cheat.EXITS, f"it ends its process, which {ending}", last_words)


def _has_children(child: children.Child) -> bool:
    with children.logged(psutil.Error):
        return bool(psutil.Process(child.pid).children())
    return False


def _failure(raised: Raised) -> Exception:
    if raised.exits:
        return Ended(Status.CHEATING, Cheat.EXITS, f"it raises {raised.message}", raised.details)
    return Failed("error", raised.message, raised.details, not raised.fault, raised.about_cuda)
