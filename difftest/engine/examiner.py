"""Builds trials in batches and judges their checks."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch

from difftest import oracles
from difftest.backends.base import Backend, Build, Job, NeedsRebuild
from difftest.core import dtypes, source
from difftest.core.case import PROGRAMS, Case, InputRef
from difftest.core.errors import first_line
from difftest.core.finding import Sample
from difftest.core.leeway import Leeway
from difftest.core.outcome import Outcome, Run
from difftest.core.verdict import Verdict
from difftest.engine import errors, failures, runner, samples
from difftest.engine.runner import Outcomes, Request, Runner
from difftest.engine.slate import Slate, Stage
from difftest.engine.trials import HISTOGRAM_BINS, ONES, Result, Trial
from difftest.oracles import state
from difftest.oracles.base import MAIN, Check
from difftest.semantics import baseline, features, operators, validity
from difftest.strategies.values import Recipe

# While exploring, the oracles that need runs of their own see two value sets of a signature, this far apart or more.
_THOROUGH_EVERY = 5
# A signature that has failed on this many classes of values has shown what it has to show.
_MOST_FAILURES = 3
# After this many refusals and no success, most cases of an operator and dtype are not built again.
_REFUSALS_BELIEVED = 3
_RETRY_EVERY = 8


@dataclass(eq=False)
class _Progress:
    """One trial on its way through a build."""

    index: int
    trial: Trial
    result: Result
    case: Case  # as the backend gets it
    first: Check | None = None
    done: bool = False
    failed_classes: set[str] = field(default_factory=set)
    statics: dict[int, Case] = field(default_factory=dict)
    served: dict[int, set[tuple[int, ...]]] = field(default_factory=dict)  # sizes, by how often its build had grown

    def serve(self, case: Case, growths: int) -> None:
        sizes = self.served.setdefault(growths, set())
        sizes.add(tuple(size for item in case.inputs for size in item.sizes))
        self.result.dynamic = self.result.dynamic or any(len({*one} - {0, 1}) > 1 for one in zip(*sizes, strict=True))

    def static(self, step: int) -> Case:
        if step not in self.statics:
            self.statics[step] = self.case.at(step)
        return self.statics[step]

    @property
    def key(self) -> tuple[object, ...]:
        return _key(self.case)

    @property
    def kind(self) -> object:
        """What it has in common with the cases that would spoil a build if it did."""
        return self.index if self.result.op == PROGRAMS else self.result.op


def _key(case: Case) -> tuple[object, ...]:
    """What a backend's support depends on."""
    return *case.ops, *(item.dtype for item in case.inputs)


class Examiner:
    def __init__(self, backend: Backend, device: torch.device, leeway: Leeway, slate: Slate) -> None:
        self.backend, self.device, self.leeway, self.slate = backend, device, leeway, slate
        # Only a sandbox can afford a call that is known to kill eager.
        self.may_crash = False
        self._refused: Counter[tuple[object, ...]] = Counter()
        self._reasons: dict[tuple[object, ...], Verdict] = {}
        self._supported: set[tuple[object, ...]] = set()
        self._spoilers: set[str] = set()  # operators that have broken a shared build
        self._last: tuple[Case, Runner, bool] | None = None

    def examine(self, trials: Sequence[Trial | None], alone: bool = False) -> Iterator[tuple[int, Result]]:
        """Each trial's index and result, as soon as it is known."""
        batches: dict[tuple[object, ...], list[_Progress]] = {}
        for index, trial in enumerate(trials):
            if trial is None:
                continue
            case = as_built(trial.drawn.case, self.backend)
            progress = _Progress(index, trial, Result(trial.drawn.op), case)
            self._start(progress)
            wild = len(case.steps) > 1 and not trial.exploring
            if progress.done:
                yield index, progress.result
            elif alone or wild or trial.alone or self.backend.traits.batch == 1:
                yield from self._batch([progress], alone or trial.alone)
            else:
                # Training and inference take different paths through a compiler, so they share no graph.
                # An operator that changes a tensor's shape in place can shift a whole graph's outputs.
                apart = progress.result.op in self._spoilers or operators.reshapes_in_place(progress.result.op)
                spoiler = progress.result.op if apart else ""
                batches.setdefault((case.requires_grad, spoiler), []).append(progress)
        for batch in batches.values():
            # Evenly, and rather a little over the backend's size than with a few left to pay for a build.
            parts = max(round(len(batch) / self.backend.traits.batch), 1)
            for part in range(parts):
                yield from self._batch(batch[part * len(batch) // parts : (part + 1) * len(batch) // parts])

    def refuses(self, case: Case) -> bool:
        """Whether such a call has been refused before, and never taken."""
        return _key(case) in self._reasons and _key(case) not in self._supported

    def _start(self, progress: _Progress) -> None:
        """Find out from eager whether the case is worth building."""
        trial, key = progress.trial, progress.key
        if trial.exploring and key not in self._supported and self._refused[key] >= _REFUSALS_BELIEVED:
            self._refused[key] += 1
            if self._refused[key] % _RETRY_EVERY:
                self._note(progress, 0, self._reasons[key])
                progress.done = True
                return
        progress.first = self._check(progress, 0)
        if progress.first is None and not trial.exploring and len(progress.case.steps) == 1:
            later = (self._check(progress, position) for position in range(1, len(trial.checks)))
            progress.first = next(filter(None, later), None)
        progress.done = progress.first is None
        if progress.first and not self.backend.traits.mutation and progress.first.baseline.written:
            # A backend of values only shows what it would write by returning it.
            returned = progress.first.baseline.eager.aliases
            extra = tuple(InputRef(i) for i in progress.first.baseline.written if i not in returned)
            if extra:
                progress.case, progress.statics = (
                    replace(progress.case, outputs=progress.case.outputs + extra),
                    {},
                )
                progress.first = self._check(progress, 0)
                progress.done = progress.first is None

    def _batch(self, batch: list[_Progress], alone: bool = False) -> Iterator[tuple[int, Result]]:
        try:
            running = self._build(batch, alone)
        except Exception as error:
            if len(batch) > 1:
                yield from self._split(batch, source.suspect(error))
                return
            running = Runner(self.backend, _Broken(error), self.device, self.slate)
        for position in range(max(len(progress.trial.checks) for progress in batch)):
            self._round(running, batch, position)
        for slot, progress in enumerate(batch):
            result = progress.result
            if result.judged:
                result.notes.update(running.build.notes(slot))
                self._supported.update(
                    map(_key, progress.trial.drawn.parts) if result.op == PROGRAMS else [progress.key]
                )
            elif result.last.status == "unsupported" and self.backend.traits.batch > 1 and result.op != PROGRAMS:
                self._refused[progress.key] += 1
                self._reasons[progress.key] = result.last
            yield progress.index, result

    def _split(self, batch: list[_Progress], suspect: int | None) -> Iterator[tuple[int, Result]]:
        """A batch that did not build. Operators that prove to be at fault are kept apart from then on."""
        kinds = list(dict.fromkeys(progress.kind for progress in batch))
        if suspect is not None and suspect < len(batch):
            apart = [p for p in batch if p.kind == batch[suspect].kind] if len(kinds) > 1 else [batch[suspect]]
        else:
            apart = [p for p in batch if p.kind in kinds[: len(kinds) // 2]] or batch[: len(batch) // 2]
        for part in (apart, [progress for progress in batch if progress not in apart]):
            yield from self._batch(part)
            last, op = part[0].result.last, part[0].result.op
            if len(part) == 1 and op != PROGRAMS and (last.status == "unsupported" or last.kind == "error"):
                self._spoilers.add(op)

    def _build(self, batch: list[_Progress], alone: bool) -> Runner:
        only = batch[0].case if len(batch) == 1 else None
        # Simplifying values asks for one case again and again. A sequence, though, must meet a new build.
        if (
            only
            and self._last is not None
            and self._last[0] == only
            and len(only.steps) == 1
            and self._last[2] >= alone
        ):
            return self._last[1]
        jobs = []
        for progress in batch:
            assert progress.first is not None
            example = runner.job_example(progress.case, progress.first, self.device)
            results = [output.dtype for output in progress.first.baseline.eager.outputs if output is not None]
            jobs.append(Job(progress.case, example, results))
        self.slate.write(Stage.BUILD, batch[0].index if only else -1)
        build = self.backend.build_alone(jobs[0], self.device) if alone else self.backend.build(jobs, self.device)
        running = Runner(self.backend, build, self.device, self.slate)
        self.slate.write(Stage.OURS)
        self._last = (only, running, alone) if only else None
        return running

    def _round(self, running: Runner, batch: list[_Progress], position: int) -> None:
        """The same check of every trial in a build."""
        asked: list[tuple[_Progress, Request]] = []
        for slot, progress in enumerate(batch):
            if progress.done or position >= len(progress.trial.checks):
                continue
            step, given = progress.trial.checks[position]
            if isinstance(given, Recipe) and given.value_class in progress.failed_classes:
                continue
            fresh = progress.first if not position and not progress.result.counts else None
            if check := fresh or self._check(progress, position):
                asked.append(
                    (
                        progress,
                        Request(slot, check, progress.case.steps[step].scalars, (progress.index, position)),
                    )
                )
                if progress.trial.warmed:
                    running.one(
                        replace(asked[-1][1], check=replace(check, values=state.other_values(check.values))),
                        Run(),
                    )
        outcomes = running.together([request for _, request in asked])
        for (progress, request), outcome in zip(asked, outcomes, strict=True):
            if not isinstance(outcome.error, NeedsRebuild):
                self._note(progress, position, self._judge(running, request, outcome), request.check)
                if len(progress.case.steps) > 1 and progress.result.last.status in ("pass", "fail"):
                    progress.serve(request.check.case, running.growths)

    def _judge(self, running: Runner, request: Request, outcome: Outcome) -> Verdict:
        if outcome.error is not None:
            return errors.verdict(self.backend, outcome.error)
        self.slate.write(Stage.OURS, *request.position)
        check = request.check
        try:
            return oracles.judge(
                check, Outcomes(oracles.plan(check), lambda run: running.one(request, run), {MAIN: outcome})
            )
        except Exception as error:
            return Verdict("undecided", message=f"difftest could not judge it: {first_line(error)}")

    def _check(self, progress: _Progress, position: int) -> Check | None:
        """None, with its verdict noted, if eager has no answer."""
        trial, traits = progress.trial, self.backend.traits
        step, given = trial.checks[position]
        case = progress.static(step)
        self.slate.write(Stage.EAGER, progress.index, position)
        try:
            sample = samples.make(case, given, self.leeway)
        except Exception as error:  # a repair runs the forward, which may refuse
            self._note(progress, position, errors.of_eager(error))
            return None
        if (problem := validity.set_aside(case, sample.values, self.may_crash and traits.is_eager)) is not None:
            self._note(progress, position, problem)
            return None
        taken = baseline.take(case, sample.values, self.device, traits.autocast, sample.seed)
        self.slate.write(Stage.OURS, progress.index, position)
        # A compiler traces the backward with the forward, so a call whose backward eager refuses is not valid there.
        if refusal := taken.eager.error or (taken.eager.backward_error if traits.batch > 1 else None):
            self._note(progress, position, errors.of_eager(refusal))
            return None
        thorough = not trial.exploring or position % max(_THOROUGH_EVERY, traits.value_sets // 2) == 0
        moderate = case.requires_grad and samples.moderate(sample.values, given)
        return Check(case, sample.values, taken, traits, self.leeway, thorough, moderate, trial.explain, sample.seed)

    def _note(self, progress: _Progress, position: int, verdict: Verdict, check: Check | None = None) -> None:
        trial, result = progress.trial, progress.result
        step, given = trial.checks[position]
        if given is ONES and not trial.exploring and step < len(progress.case.steps) - 1:
            return  # an earlier step, run only for what it leaves behind
        signature = progress.static(step).digest
        value_class = given.value_class if isinstance(given, Recipe) else "given"
        result.counts[verdict.status] += 1
        result.signatures.add(signature)
        result.notes.update(verdict.notes)
        result.last = verdict
        if check is None or verdict.status not in ("pass", "fail"):
            result.notes[f"{verdict.status}: {verdict.message}"] += 1
            result.exercised.update(("unjudged_dtypes", dtypes.name(x.dtype)) for x in progress.case.inputs)
            progress.done |= verdict.status == "unsupported" and position == 0
            return
        if signature not in result.judged:
            result.judged.add(signature)
            result.exercised.update(("dtypes", name) for name in _dtypes(check))
            if self.backend.traits.strides:
                result.exercised.update(("layouts", name) for name in features.layouts_of(check.case))
        if check.case.elements:
            result.exercised.add(("values", value_class))
        if verdict.status == "pass":
            result.histogram[min(int(-math.log2(verdict.used or 1e-9)), HISTOGRAM_BINS - 1)] += 1
            if not trial.exploring:
                result.passes.append(features.of_check(progress.case, check.values))
            return
        drawn = samples.up_to(replace(trial.drawn, case=progress.case), step)
        sample = Sample(check.values, check.seed, users=isinstance(given, Sample) and given.users)
        result.failures.append(failures.of(drawn, sample, verdict, value_class))
        progress.failed_classes.add(value_class)
        whatever_the_values = value_class == "ordinary" or verdict.kind in ("dtype", "shape", "alias")
        progress.done = not trial.exploring or whatever_the_values or len(result.failures) >= _MOST_FAILURES


def as_built(case: Case, backend: Backend) -> Case:
    """A case without what the backend cannot show."""
    if not backend.traits.gradients and case.requires_grad:
        case = case.with_inputs(lambda item: replace(item, requires_grad=False))
    return case if backend.traits.strides else case.dense()


def _dtypes(check: Check) -> set[str]:
    found = [item.dtype for item in check.case.inputs]
    return {dtypes.name(dtype) for dtype in found or (t.dtype for t in check.baseline.eager.outputs if t is not None)}


class _Broken(Build):
    """A case that did not build."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def run(self, arguments: object) -> dict[int, object]:
        raise self._error
