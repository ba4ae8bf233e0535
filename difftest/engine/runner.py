"""Carries out runs on one build, and collects their outcomes."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from difftest.backends.base import Backend, Build, Growing, Job
from difftest.core import tensors, watch
from difftest.core.case import Case
from difftest.core.outcome import Outcome, Run
from difftest.core.watch import Watch
from difftest.engine.slate import Slate, Stage
from difftest.oracles.base import Check


class Poisoned(BaseException):
    """The device can run nothing more in this process. Not an `Exception`, so that nothing swallows it."""


@dataclass(frozen=True, slots=True)
class Request:
    """A check, and where its case was built."""

    slot: int  # in the build
    check: Check
    scalars: Sequence[Any]
    position: tuple[int, int]  # the trial and its check, for the slate


class Runner:
    def __init__(self, backend: Backend, build: Build, device: torch.device, slate: Slate) -> None:
        self.backend, self.build, self.device, self.slate = backend, build, device, slate
        self.growths = 0  # how often the build has built again

    def together(self, requests: Sequence[Request]) -> list[Outcome]:
        """The main run of each. A shared build runs them in one call, unless one of them spoils it."""
        if not self.build.shared or len(requests) < 2:
            return [self.one(request, Run()) for request in requests]
        outcomes = self._call(self.build, requests, [self._watch(request, Run()) for request in requests], True)
        if not any(outcome.error or outcome.backward_error for outcome in outcomes):
            return outcomes
        middle = len(requests) // 2
        return [*self.together(requests[:middle]), *self.together(requests[middle:])]

    def one(self, request: Request, run: Run) -> Outcome:
        build, check = self.build, request.check
        if run.through is not None:
            related = self.backend.related(run.through)
            if related is None:
                return Outcome(error=NotImplementedError("this backend has no operators to hand out"))
            build = related.build([Job(check.case, list)], self.device)
            request = Request(0, check, (), request.position)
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
        # A backend of values leaves out the Nones that `_line_up` has put back.
        gaps = len(earlier) < len(outcome.outputs)
        present = [(index, then) for index, then in enumerate(outcome.outputs) if then is not None or not gaps]
        for kept, (index, then) in zip(earlier, present, strict=False):
            own = isinstance(kept, torch.Tensor) and not kept.is_sparse and outcome.aliases[index] is None
            if own and then is not None and not tensors.same_bits(tensors.snapshot(kept), then):
                later.overwrote = index
        return later

    def _watch(self, request: Request, run: Run) -> Watch:
        check = request.check
        # A guarded storage cannot grow.
        guarded = run.guarded and self.backend.traits.strides and not check.baseline.eager.reshaped
        return Watch(check.case, run.before or check.values, self.device, guarded)

    def _call(
        self,
        build: Build,
        requests: Sequence[Request],
        seen: Sequence[Watch],
        dirty: bool,
        backward: bool = True,
    ) -> list[Outcome]:
        arguments = {r.slot: [*one.tensors, *r.scalars] for r, one in zip(requests, seen, strict=True)}
        sizes = [t.nbytes for r in requests for t in r.check.baseline.eager.outputs if t is not None and dirty]
        position = requests[0].position if len(requests) == 1 else ()
        # Such a call may compile without a word, and filling all that a compiler allocates would only slow it.
        building = self.backend.traits.dynamic and not build.shared and not isinstance(build, Growing)
        self.slate.write(Stage.BUILD if building else Stage.BACKEND, *position)
        if isinstance(build, Growing):
            build.growing = functools.partial(self._growing, position)
        try:
            with watch.dirty_memory(self.device, sizes, whole_heap=dirty and not building):
                results = build.run(arguments)
            outcomes = [one.outcome(results[r.slot]) for r, one in zip(requests, seen, strict=True)]
        except Exception as error:
            self._check_device(error)
            return [Outcome(error=error) for _ in requests]
        for request, outcome in zip(requests, outcomes, strict=True):
            _line_up(outcome, request.check.baseline.eager)
        if backward and self.backend.traits.gradients:
            self._backward(requests, seen, outcomes)
        self.slate.write(Stage.OURS)
        return outcomes

    def _growing(self, position: tuple[int, ...]) -> None:
        self.growths += 1
        self.slate.write(Stage.BUILD, *position)
        watch.clean_memory()

    def _backward(self, requests: Sequence[Request], seen: Sequence[Watch], outcomes: Sequence[Outcome]) -> None:
        runs = []
        for request, one, outcome in zip(requests, seen, outcomes, strict=True):
            given = request.check.baseline.eager.upstream
            ours = one.differentiable() if given else {}
            fits = all(i in ours and (ours[i].shape, ours[i].dtype) == (g.shape, g.dtype) for i, g in given.items())
            if given and fits and self.backend.claims_gradients(list(ours.values())):
                runs.append((one, outcome, given))
        try:
            if runs:
                watch.backward(runs)
        except Exception as error:
            self._check_device(error)
            # `torch.library` gives every operator a backward, which says so if the author wrote none.
            if not self.backend.declines(error) and "no autograd formula" not in str(error):
                for _, outcome, _ in runs:
                    outcome.backward_error = error

    def _check_device(self, error: Exception) -> None:
        if watch.poisoned(self.device):
            raise Poisoned(str(error).partition("\n")[0]) from error


def _line_up(outcome: Outcome, eager: Outcome) -> None:
    """A backend that can return only tensors leaves out eager's Nones."""
    gaps = [index for index, output in enumerate(eager.outputs) if output is None]
    if gaps and len(outcome.outputs) == len(eager.outputs) - len(gaps):
        for index in gaps:
            outcome.outputs.insert(index, None)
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
    return fresh if in_place or check.baseline.written else functools.cache(fresh)
