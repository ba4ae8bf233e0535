"""Builds trials in batches and judges their checks."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from difftest.backends import builds
from difftest.backends.base import Backend
from difftest.backends.builds import Build, Job
from difftest.backends.errors import NeedsRebuild
from difftest.core import dtypes, transform
from difftest.core.case import PROGRAMS, Case, InputRef
from difftest.core.errors import OwnFailure, UsageError, first_line
from difftest.core.finding import Sample
from difftest.core.outcome import Outcome, Run
from difftest.core.runtime import accelerators, bisection, tensors
from difftest.core.runtime.randomness import Draws, States
from difftest.core.summary import COULD_NOT_JUDGE
from difftest.core.text import source
from difftest.core.tolerances import Tolerances
from difftest.core.verdict import VALIDATION, Verdict
from difftest.engine.execution import errors, judging, refusals, runner, samples
from difftest.engine.execution.heartbeat import Heartbeat, Stage
from difftest.engine.execution.progress import Progress
from difftest.engine.execution.runner import Request, Runner
from difftest.engine.execution.support import Support
from difftest.engine.execution.trials import Result, Trial, as_built
from difftest.oracles import state
from difftest.oracles.base import Check
from difftest.semantics import baseline, operators, validity
from difftest.strategies.tensor.values import Recipe

_log = logging.getLogger(__name__)
# While exploring, the oracles that need runs of their own see two value sets of a signature, this far apart or more.
_THOROUGH_EVERY = 5
# Where no code is generated, a larger batch saves nothing, and every run of one of its cases runs them all.
_STAGED_BATCH = 12


class BatchRunner:
    """Runs trials for an executor or a screener, and remembers from batch to batch what the backend cannot do."""

    def __init__(
        self,
        backend: Backend,
        device: torch.device,
        tolerances: Tolerances,
        heartbeat: Heartbeat,
        stage: builds.Stage | None = None,
    ) -> None:
        """With a `stage`, its builds stop there."""
        self._stage = stage
        self.backend, self.device, self.tolerances, self.heartbeat = backend, device, tolerances, heartbeat
        # Only a sandbox can afford a call that is known to kill eager.
        self.may_crash = False
        self.support = Support()
        self._refusals = refusals.Refusals(backend, device)
        self._spoilers: set[str] = set()  # operators that have broken a shared build
        self._unsteady: set[str] = set()  # operators whose first call differed from the next, so no build is reused
        self._unjudged: Exception | None = None  # the first error of the oracles
        self._last_build: tuple[Progress, Runner, bool] | None = None  # of one case, and whether it was built alone

    def examine(self, trials: Sequence[Trial | None], alone: bool = False) -> Iterator[tuple[int, Result]]:
        """Each trial's index and result, as soon as it is known. Raises `OwnFailure` if difftest itself fails."""
        self._unjudged = None
        yield from self._examine(trials, alone)
        # Only now, so that the others of a batch have their results.
        if self._unjudged is not None:
            raise OwnFailure.of(self._unjudged, f"judging a call on {self.backend.name}") from self._unjudged

    def _examine(self, trials: Sequence[Trial | None], alone: bool) -> Iterator[tuple[int, Result]]:
        batches: dict[tuple[object, ...], list[Progress]] = {}
        for index, trial in enumerate(trials):
            if trial is None:
                continue
            case = as_built(trial.drawn.case, self.backend)
            progress = Progress(index, trial, Result(trial.drawn.op), case, alone)
            self._start(progress)
            # Steps that were not drawn for a batch may have sizes that a shared build cannot serve.
            free_steps = len(case.steps) > 1 and not trial.exploring
            if progress.done:
                yield index, progress.result
            elif alone or free_steps or trial.alone or _spoils_batches(progress) or self.backend.traits.batch == 1:
                yield from self._batch([progress], alone or trial.alone)
            else:
                # Training and inference take different paths through a compiler, so they share no graph.
                # An operator that changes a tensor's shape in place can shift a whole graph's outputs.
                apart = progress.result.op in self._spoilers or operators.reshapes_in_place(progress.result.op)
                spoiler = progress.result.op if apart else ""
                batches.setdefault((case.requires_grad, spoiler, *case.context.of_build), []).append(progress)
        for batch in batches.values():
            # Evenly, and rather a little over the backend's size than with a few left to pay for a build.
            parts = max(round(len(batch) / (_STAGED_BATCH if self._stage else self.backend.traits.batch)), 1)
            for part in range(parts):
                yield from self._batch(batch[part * len(batch) // parts : (part + 1) * len(batch) // parts])

    def _start(self, progress: Progress) -> None:
        """Finds out from eager whether the case is worth building, and marks it as done if not."""
        trial = progress.trial
        if trial.exploring and (refusal := self.support.presumed_refusal(progress.case)) is not None:
            progress.note(0, refusal)
            progress.done = True
            return
        progress.first = self._check(progress, 0)
        if not trial.exploring and len(progress.case.steps) == 1:
            while progress.first is None and not progress.done and progress.first_position + 1 < len(trial.checks):
                progress.first_position += 1
                progress.first = self._check(progress, progress.first_position)
        if progress.first and not self.backend.traits.mutation:
            # A backend that cannot write to its inputs shows what it would write by returning it.
            taken = progress.first.baseline
            if extra := tuple(InputRef(index) for index in taken.written if index not in taken.eager.aliases):
                progress.case = replace(progress.case, outputs=progress.case.outputs + extra)
                progress.statics.clear()
                progress.first = self._check(progress, progress.first_position)
        progress.done = progress.first is None

    def _batch(self, batch: list[Progress], alone: bool = False) -> Iterator[tuple[int, Result]]:
        try:
            running = self._build(batch, alone)
        except Exception as error:
            accelerators.raise_if_poisoned(self.device)  # building runs the kernels once
            errors.raise_if_ours(self.backend, error)
            if len(batch) > 1:
                yield from self._split(batch, error)
                return
            running = Runner(self.backend, _Broken(error), self.device, self.heartbeat)
        for position in range(max(len(progress.trial.checks) for progress in batch)):
            self._round(running, batch, position)
        for slot, progress in enumerate(batch):
            result = progress.result
            if result.judged:
                result.notes.update(running.build.notes(slot))
                result.reached.update(running.build.reached.get(slot, ()))
                for case in progress.trial.drawn.parts if progress.is_program else [progress.case]:
                    self.support.note_taken(case)
            elif result.last.status == "unsupported" and self.backend.traits.batch > 1 and not progress.is_program:
                self.support.note_refused(progress.case, result.last)
            yield progress.index, result

    def _split(self, batch: list[Progress], error: Exception) -> Iterator[tuple[int, Result]]:
        """Runs a batch that did not build in parts. Operators that prove to be at fault are kept apart from then on."""

        def kind(progress: Progress) -> int | str:
            return progress.index if progress.is_program else progress.result.op

        suspects = [] if (suspect := source.suspect(error)) is None else [suspect]
        why = f"it did not build on {self.backend.name}: {first_line(error)}"
        for part in bisection.split(batch, why, suspects, kind):
            yield from self._batch(part)
            last, op = part[0].result.last, part[0].result.op
            if len(part) == 1 and op != PROGRAMS and (last.status == "unsupported" or last.kind == "error"):
                _log.info("%s shares no more builds with other operators on %s", op, self.backend.name)
                self._spoilers.add(op)

    def _reusable(self, progress: Progress, alone: bool) -> Runner | None:
        """Simplifying values asks for one case again and again. A sequence of steps, though, must meet a new build."""
        if self._last_build is None or len(progress.case.steps) > 1 or progress.result.op in self._unsteady:
            return None
        built, running, was_alone = self._last_build
        return running if progress.builds_like(built) and (was_alone or not alone) else None

    def _build(self, batch: list[Progress], alone: bool) -> Runner:
        only = batch[0].case if len(batch) == 1 else None
        if only and (running := self._reusable(batch[0], alone)):
            batch[0].first_position = -1  # the build's first call was on other values
            return running
        jobs = []
        for progress in batch:
            assert progress.first is not None
            example = runner.job_example(progress.case, progress.first, self.device)
            eager = progress.first.baseline.eager
            results = [output.dtype for output in eager.outputs if output is not None]
            jobs.append(Job(progress.case, example, results, eager.forms, eager.upstream))
        self.heartbeat.write(Stage.BUILD, batch[0].index if only else -1)
        with self._stage.entered() if self._stage else contextlib.nullcontext(set[int]()) as deferred:
            build = self.backend.build_alone(jobs[0], self.device) if alone else self.backend.build(jobs, self.device)
        for slot, progress in enumerate(batch):
            progress.result.deferred = slot in deferred
        running = Runner(self.backend, build, self.device, self.heartbeat)
        self.heartbeat.write(Stage.OURS)
        self._last_build = (batch[0], running, alone) if only else None
        return running

    def _round(self, running: Runner, batch: list[Progress], position: int) -> None:
        """Runs and judges the check at this position of every trial in a build."""
        asked: list[tuple[Progress, Request]] = []
        for slot, progress in enumerate(batch):
            if progress.done or position >= len(progress.trial.checks):
                continue
            step, given = progress.trial.checks[position]
            if isinstance(given, Recipe) and given.value_class in progress.failed_classes:
                continue
            fresh = progress.first if not position and not progress.result.counts else None
            if check := fresh or self._check(progress, position):
                scalars = progress.case.steps[step].scalars
                request = Request(slot, check, scalars, (progress.index, position), progress.draws)
                asked.append((progress, request))
                if progress.trial.warmed:
                    running.run(replace(request, check=replace(check, values=state.other_values(check.values))), Run())
        outcomes = running.run_together([request for _, request in asked])
        for (progress, request), outcome in zip(asked, outcomes, strict=True):
            if not isinstance(outcome.error, NeedsRebuild):
                verdict = self._judge(running, progress, request, outcome)
                accelerators.raise_if_poisoned(self.device)  # so that the next check is not blamed
                notes = (*verdict.notes, *running.notes.get(request.slot, ()))
                progress.note(position, replace(verdict, notes=notes), request.check)
                if len(progress.case.steps) > 1 and progress.result.last.status in ("pass", "fail"):
                    progress.note_sizes(request.check.case, running.growths)

    def _judge(self, running: Runner, progress: Progress, request: Request, outcome: Outcome) -> Verdict:
        trial = progress.trial
        self.heartbeat.write(Stage.OURS, *request.position)
        # The reducer's candidates decide no verdict: whatever it ends with is checked again.
        decisive = trial.exploring or trial.explain
        try:
            if outcome.error is None and request.check.baseline.eager.error:
                return Verdict("undecided", message="eager's derivative raises only while its steps are recorded")
            if outcome.error is None:
                second = judging.main_call(running, request, outcome)
            elif (asked := request.check.case.transform) and transform.is_lacking(outcome.error):
                return Verdict("unsupported", message=f"it lacks {asked.mode.words}: {first_line(outcome.error)}")
            elif (second := errors.verdict(self.backend, outcome.error)).status != "fail":
                return replace(second, details=errors.Account.of(outcome.error)) if trial.explain else second
            verdict = second
            first = running.build.first_call(request.slot) if request.position[1] == progress.first_position else None
            # Eager's draws from Python's and NumPy's generators cannot be repeated in the middle of a build.
            if first is not None and request.draws is None:
                verdict = judging.with_first_call(request.check, first, second)
                if verdict is not second and verdict.status == "fail":
                    self._unsteady.add(progress.result.op)
            if (asked := request.check.case.transform) and verdict.status in ("pass", "fail"):
                progress.result.exercised.add(("judged", asked.mode.derivative))
            if outcome.gradients is not None:
                progress.result.exercised.add(("judged", "gradients"))
            return judging.unless_random(running, request, outcome.same_draws, verdict) if decisive else verdict
        except (OwnFailure, UsageError):
            raise
        except Exception as error:
            if isinstance(error, MemoryError) or accelerators.out_of_memory(error):
                return Verdict("undecided", message="there was too little memory to judge it")
            if decisive:
                self._unjudged = self._unjudged or error
            return Verdict("undecided", message=f"{COULD_NOT_JUDGE}: {first_line(error)}")

    def _check(self, progress: Progress, position: int) -> Check | None:
        """Runs eager for one check. If eager has no answer, it notes the verdict and gives None."""
        trial, traits = progress.trial, self.backend.traits
        step, given = trial.checks[position]
        case = progress.static(step)
        self.heartbeat.write(Stage.EAGER, progress.index, position)
        try:
            sample = samples.make(case, given, self.tolerances)
        except Exception as error:  # a repair runs the forward, which may refuse
            progress.note(position, errors.of_eager(error))
            return None
        if case.violation:
            self._refusal(progress, position, sample)
            return None
        if progress.first and case.context.constants:
            sample = samples.with_constants(case, sample, progress.first.values)
        if (problem := validity.set_aside(case, sample.values, self.may_crash and traits.is_eager)) is not None:
            progress.note(position, problem)
            return None
        if lacking := [item for item in case.inputs if item.dtype in accelerators.lacking_dtypes(self.device)]:
            why = f"{self.device.type} has no {dtypes.name(lacking[0].dtype)}"
            progress.note(position, Verdict("unsupported", message=why))
            return None
        before = States.now() if case.own else None
        taken = baseline.take(case, sample.values, self.device, traits.autocast, sample.seed)
        accelerators.raise_if_poisoned(self.device)
        progress.draws = Draws(before, after) if before and (after := States.now()) != before else None
        self.heartbeat.write(Stage.OURS, progress.index, position)
        if case.transform and taken.eager.error and self._takes_plainly(case, sample):
            # On eager, a formula of torch's own that raises is a failure, which the run will show.
            if traits.is_eager and not (case.own or transform.is_lacking(taken.eager.error)):
                return Check(case, sample.values, taken, traits, self.tolerances, seed=sample.seed)
            progress.note(position, errors.of_eagers_derivative(taken.eager.error, case.transform))
            return None
        # A compiler traces the backward with the forward, so a call whose backward eager refuses is not valid there.
        if refusal := taken.eager.error or (taken.eager.backward_error if traits.batch > 1 else None):
            if taken.eager.error and not taken.valid and self.asks_about_refusals(trial):
                self._refusal(progress, position, sample, refusal)
                return None
            details = errors.Account.of(refusal) if trial.explain else ""
            progress.note(position, replace(errors.of_eager(refusal, taken.valid), details=details))
            return None
        due = position % max(_THOROUGH_EVERY, traits.value_sets // 2) == 0 or not trial.exploring
        thorough = due and not trial.brief
        moderate = bool(case.requires_grad or case.transform) and samples.moderate(sample.values, given)
        return Check(
            case, sample.values, taken, traits, self.tolerances, thorough, moderate, trial.explain, sample.seed
        )

    def asks_about_refusals(self, trial: Trial) -> bool:
        """Whether the backend gets this trial's call even if eager refuses it."""
        case = trial.drawn.case
        asked = trial.even_if_invalid or case.violation is not None or VALIDATION in self.tolerances.strict
        return asked and trial.drawn.op != PROGRAMS and len(case.steps) == 1

    def _refusal(self, progress: Progress, position: int, sample: Sample, taped: BaseException | None = None) -> None:
        """Notes whether the backend refuses a call as eager does. `taped` is eager's error while it was recorded."""
        case, where = progress.static(0), self.device if progress.case.own else tensors.CPU
        error = refusals.of_eager(case, sample.values, where, self.backend.traits.autocast)

        def build(job: Job) -> Build:
            self.heartbeat.write(Stage.BUILD, progress.index, position)
            with self._stage.entered() if self._stage else contextlib.nullcontext():
                alone = progress.alone
                made = self.backend.build_alone(job, self.device) if alone else self.backend.build([job], self.device)
            self.heartbeat.write(
                Stage.BUILD if self.backend.traits.dynamic else Stage.BACKEND, progress.index, position
            )
            return made

        if error is None:
            verdict = errors.of_eager(taped) if taped else Verdict("undecided", message="eager takes the call")
        else:
            self.heartbeat.write(Stage.BACKEND, progress.index, position)
            verdict = self._refusals.judge(case, sample.values, error, progress.alone, self.may_crash, build)
        self.heartbeat.write(Stage.OURS, progress.index, position)
        if progress.trial.explain and taped:
            verdict = replace(verdict, details=errors.Account.of(error or taped))
        progress.note_refusal(position, verdict, sample)

    def _takes_plainly(self, case: Case, sample: Sample) -> bool:
        """Whether eager takes the call without its transform."""
        plain, autocast = replace(case, transform=None), self.backend.traits.autocast
        return baseline.take(plain, sample.values, self.device, autocast, sample.seed).eager.error is None


def _spoils_batches(progress: Progress) -> bool:
    """Where a program's inputs overlap or change their shape, a compiler that goes wrong mixes up all the outputs."""
    reshapes = progress.is_program and progress.first is not None and progress.first.baseline.eager.reshaped
    return bool(reshapes) or progress.case.writes_with_overlap or progress.case.context.alone


class _Broken(Build):
    """Stands in for a build that failed, so that its error is judged like an error of a run."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def run(self, arguments: object) -> dict[int, object]:
        raise self._error
