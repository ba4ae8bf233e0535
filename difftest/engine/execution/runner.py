"""Carries out runs on one build, and collects their outcomes."""

import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from difftest.backends.base import Backend
from difftest.backends.builds import Build, Growing, Job
from difftest.core.case import Case
from difftest.core.outcome import Outcome, Run
from difftest.core.runtime import accelerators, bisection, tensors, upstreams, watch
from difftest.core.runtime.randomness import Draws, States
from difftest.core.runtime.watch import Watch
from difftest.engine.execution import errors
from difftest.engine.execution.heartbeat import Heartbeat, Stage
from difftest.oracles.base import Check

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Request:
    """A check, and where its case was built."""

    slot: int  # in the build
    check: Check
    scalars: Sequence[Any]
    position: tuple[int, int]  # the trial and its check, for the heartbeat
    draws: Draws | None = None  # if eager drew from Python's or NumPy's generator


class Runner:
    """Calls one build for the batch runner and the oracles, and watches what it does to its arguments."""

    def __init__(self, backend: Backend, build: Build, device: torch.device, heartbeat: Heartbeat) -> None:
        self.backend, self.build, self.device, self.heartbeat = backend, build, device, heartbeat
        self.growths = 0  # how often the build has built again
        self.notes: dict[int, Sequence[str]] = {}  # by slot, what the backend last said about how a call ran

    def run_together(self, requests: Sequence[Request]) -> list[Outcome]:
        """The main run of each. A shared build runs them in one call, unless one of them spoils it."""
        if not self.build.shared or len(requests) < 2:
            return [self.run(request, Run()) for request in requests]
        try:
            outcomes = self._call(self.build, requests, [self._watch(request, Run()) for request in requests], True)
        except Exception as error:
            outcomes = [_out_of_memory(error)]
        failed = next((outcome for outcome in outcomes if outcome.error or outcome.backward_error), None)
        if failed is None:
            return outcomes
        parts = bisection.split(requests, failed.error or failed.backward_error)
        return [outcome for part in parts for outcome in self.run_together(part)]

    def run(self, request: Request, run: Run) -> Outcome:
        try:
            return self._run(request, run)
        except Exception as error:
            return _out_of_memory(error)

    def _run(self, request: Request, run: Run) -> Outcome:
        build, check = self.build, request.check
        if run.through is not None:
            related = self.backend.related(run.through)
            if related is None:
                return Outcome(error=NotImplementedError("this backend has no operators to hand out"))
            build = related.build([Job(check.case, list)], self.device)
            request = Request(0, check, (), request.position, request.draws)
        seen = self._watch(request, run)
        backward = run.before is None and run.through is None and run.guarded
        (outcome,) = self._call(build, [request], [seen], run.guarded, backward)
        if outcome.error is not None and check.case.requires_grad and not self.backend.claims_gradients(()):
            # A kernel that was never meant for autograd may refuse tensors that require gradients.
            seen = self._watch(request, run)
            seen.tensors[:] = [tensor.detach() for tensor in seen.tensors]
            (outcome,) = self._call(build, [request], [seen], run.guarded, False)
        if run.before is None or outcome.error is not None:
            return outcome
        earlier = seen.results
        seen.refill(check.values)
        (later,) = self._call(build, [request], [seen], run.guarded, False)
        later.overwrote = None if build.reuses_outputs else overwritten(earlier, outcome)
        return later

    def _watch(self, request: Request, run: Run) -> Watch:
        check = request.check
        # A guarded storage cannot grow.
        guarded = run.guarded and self.backend.traits.strides and not check.baseline.eager.reshaped
        seen = Watch(check.case, run.before or check.values, self.device, guarded)
        seen.late_write = run.late_write
        return seen

    def _call(
        self, build: Build, requests: Sequence[Request], seen: Sequence[Watch], dirty: bool, backward: bool = True
    ) -> list[Outcome]:
        inputs = [tensor for watched in seen for tensor in watched.tensors]
        with self.backend.running(inputs, patient=requests[0].check.explain) as notes:
            outcomes = self._forward_and_backward(build, requests, seen, dirty, backward)
        self.notes.update({request.slot: notes for request in requests if notes})
        return outcomes

    def _forward_and_backward(
        self,
        build: Build,
        requests: Sequence[Request],
        seen: Sequence[Watch],
        dirty: bool,
        backward: bool,
    ) -> list[Outcome]:
        arguments = {r.slot: [*watched.tensors, *r.scalars] for r, watched in zip(requests, seen, strict=True)}
        sizes = [t.nbytes for r in requests for t in r.check.baseline.eager.outputs if t is not None and dirty]
        position = requests[0].position if len(requests) == 1 else ()
        # A dynamic build may compile in any call, and filling all that a compiler allocates would only slow it.
        building = self.backend.traits.dynamic and not build.shared and not isinstance(build, Growing)
        self.heartbeat.write(Stage.BUILD if building else Stage.BACKEND, *position)
        if isinstance(build, Growing):
            build.growing = functools.partial(self._growing, position)
        draws = requests[0].draws if len(requests) == 1 else None
        if draws:
            draws.before.restore()
        try:
            with watch.dirty_memory(self.device, sizes, whole_heap=dirty and not building):
                results = build.run(arguments)
            outcomes = [
                watched.outcome(results[request.slot], request.check.baseline.eager.forms)
                for request, watched in zip(requests, seen, strict=True)
            ]
        except Exception as error:
            accelerators.raise_if_poisoned(self.device)
            errors.raise_if_ours(self.backend, error)
            return [Outcome(error=error) for _ in requests]
        for request, outcome in zip(requests, outcomes, strict=True):
            outcome.forms = list(build.forms(request.slot) or outcome.forms)
            outcome.same_draws = request.draws is None or (draws is not None and draws.after == States.now())
            if not self.backend.traits.containers:
                _line_up(outcome, request.check.baseline.eager)
        if backward and self.backend.traits.gradients:
            self._backward(requests, seen, outcomes)
        self.heartbeat.write(Stage.OURS)
        return outcomes

    def _growing(self, position: tuple[int, ...]) -> None:
        self.growths += 1
        self.heartbeat.write(Stage.BUILD, *position)
        watch.clean_memory()

    def _backward(self, requests: Sequence[Request], seen: Sequence[Watch], outcomes: Sequence[Outcome]) -> None:
        runs, originals = [], []
        for request, watched, outcome in zip(requests, seen, outcomes, strict=True):
            given = request.check.baseline.eager.upstream
            ours = watched.differentiable() if given else {}
            if self.backend.needs_backward:
                outcome.detached = next((index for index in given if index not in ours), None)
            if given and watched.takes(given) and self.backend.claims_gradients(list(ours.values())):
                copies = {i: upstreams.laid_out(g, request.check.seed) for i, g in given.items()}
                runs.append((watched, outcome, copies))
                originals.append(given)
        try:
            if runs:
                watch.backward(runs)
            for (_, outcome, copies), given in zip(runs, originals, strict=True):
                changed = (index for index, copy in copies.items() if not tensors.same_bits(copy, given[index]))
                outcome.overwrote_upstream = next(changed, None)
        except Exception as error:
            accelerators.raise_if_poisoned(self.device)
            if accelerators.out_of_memory(error):
                raise
            errors.raise_if_ours(self.backend, error)
            _log.debug("a backward on %s raised", self.backend.name, exc_info=True)
            if not self.backend.declines_backward(error):
                for _, outcome, _ in runs:
                    outcome.backward_error = error


def _out_of_memory(error: Exception) -> Outcome:
    """The outcome of a run that found no room for its inputs or its backward. Any other error is raised again."""
    if not accelerators.out_of_memory(error):
        raise error
    return Outcome(error=error)


def overwritten(results: Sequence[Any], outcome: Outcome) -> int | None:
    """Which of a call's results has changed since its outcome was taken, though it has memory of its own."""
    # A backend that can return only tensors leaves out the Nones that `_line_up` has put back.
    gaps = len(results) < len(outcome.outputs)
    present = [(index, then) for index, then in enumerate(outcome.outputs) if then is not None or not gaps]
    found = None
    for kept, (index, then) in zip(results, present, strict=False):
        own = isinstance(kept, torch.Tensor) and not kept.is_sparse and outcome.aliases[index] is None
        if own and then is not None and not tensors.same_bits(tensors.snapshot(kept), then):
            found = index
    return found


def _line_up(outcome: Outcome, eager: Outcome) -> None:
    """A backend that can return only tensors leaves out eager's Nones."""
    gaps = [index for index, output in enumerate(eager.outputs) if output is None]
    if gaps and len(outcome.outputs) == len(eager.outputs) - len(gaps):
        for index in gaps:
            outcome.outputs.insert(index, None)
            outcome.forms.insert(index, replace(eager.forms[index], path=(index,)))
            outcome.strides.insert(index, ())
            outcome.aliases.insert(index, None)
        outcome.twins = list(range(len(outcome.outputs)))


class Outcomes(Mapping[str, Outcome]):
    """The outcomes of a plan. Each run happens when an oracle first looks at it."""

    def __init__(self, plan: Mapping[str, Run], run: Callable[[Run], Outcome], done: dict[str, Outcome]) -> None:
        self._plan, self._run, self._done = plan, run, done

    def __getitem__(self, name: str) -> Outcome:
        if name not in self._done:
            self._done[name] = self._run(self._plan[name])
        return self._done[name]

    def __contains__(self, name: object) -> bool:
        return name in self._plan

    def __iter__(self) -> Iterator[str]:
        return iter(self._plan)

    def __len__(self) -> int:
        return len(self._plan)


def job_example(case: Case, check: Check, device: torch.device) -> Callable[[], Sequence[Any]]:
    """Gives arguments for a case's first step: the same ones each time, unless the call changes them."""

    def fresh() -> list[Any]:
        return [*tensors.place(check.case.inputs, check.values, device).tensors, *case.steps[0].scalars]

    in_place = any("_." in op for op in case.ops)  # `t_` writes no element, yet changes its argument
    # An earlier call with another flag or operator may write where this one does not.
    return fresh if in_place or check.baseline.written or case.context.change else functools.cache(fresh)
