"""One operator or kernel, searched in the caller's process."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import torch
from hypothesis.strategies import SearchStrategy

from difftest.backends import Kernels
from difftest.backends.onnx.shipped_file import OnnxFile
from difftest.core.case import Case, Function, Values, as_steps, skeleton
from difftest.core.errors import Mismatch, OwnFailure, UsageError, unknown
from difftest.core.finding import Finding, Sample
from difftest.core.runtime import randomness, tensors, watch
from difftest.core.runtime.accelerators import Poisoned
from difftest.core.runtime.children import logged
from difftest.core.runtime.time_limit import TimeIsUp
from difftest.core.summary import Summary, Tally
from difftest.core.text import amounts
from difftest.core.text.printable import printable
from difftest.core.verdict import VALIDATION, Verdict
from difftest.engine.campaign import planning
from difftest.engine.check import conclusions, conventions, derivatives, faults, weights
from difftest.engine.check.exploration import PLANNED_CASES, Exploration, Narrator
from difftest.engine.check.session import NO_GRADIENTS, Session
from difftest.engine.check.strategy_search import StrategySearch
from difftest.engine.check.summary import CheckSummary
from difftest.engine.execution import errors, refusals
from difftest.engine.execution.trials import Result, Trial
from difftest.engine.model import advice, pages
from difftest.engine.model.clock import Clock
from difftest.engine.model.diagnosis import Diagnosis
from difftest.engine.model.quantised import judging as quantised
from difftest.engine.storage import finding_files
from difftest.engine.workers.client import DeviceLost
from difftest.engine.workers.tasks import Worker
from difftest.semantics import operators
from difftest.strategies import Example, catalogue, examples, public
from difftest.strategies.choices import Rejected
from difftest.strategies.generators import Drawn, Generator, as_recorded

# Signatures by default on a backend that builds, which is two builds' worth, and examples of a user's strategy.
_BUILT_CASES = 64
_STRATEGY_CASES = 80
_WITH_GRADIENTS = 75  # percent of draws, where the user asked for gradients


@dataclass(frozen=True, slots=True)
class _Budget:
    """How long the user asked a search to go on."""

    cases: int | None
    seconds: float | None
    every_cause: bool

    def cases_or(self, usual: int) -> int | None:
        """None where only the time ends the search."""
        return self.cases or (None if self.seconds else usual)


class Search(Session):
    """One call of `compare` (`of_call`) or of `check` (`of_inputs`)."""

    @randomness.kept()
    def of_call(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], clock: Clock, inside: bool = True, layers: bool = False
    ) -> Verdict:
        """Judges one call, and with `inside` searches in a module or function once it has been judged whole."""
        self._weights = None
        given = self._example((tuple(args), dict(kwargs)), opened=True)
        if self._scope.backward and self._scope.derivatives:
            given = replace(given, case=derivatives.with_gradients(given.case, given.values, given.device))
        case, values = self._conventions.adapted(given)
        if isinstance(self._backend, OnnxFile):
            self._backend.available(self._device or tensors.CPU)
            self._backend.fit(case)
        watch.return_memory()  # of the model that was compared before this one
        clock.say(f"running it on eager, in float64 and on {self._backend.name}")
        try:
            with clock.limited():
                verdict, whole = self._whole(given)
        except DeviceLost as lost:
            return replace(lost.verdict, notes=(faults.POISONED,))
        except TimeIsUp:
            return Verdict("undecided", message="it ran out of time before it was judged; allow it more with time=")
        refusal = tuple(advice.on_refusal(self._backend, case, verdict))
        kernel, out = self._subject.kernel, self._root("compare")
        # A table of kernels stands for the reference as a whole, so it has no calls to search among.
        opaque = kernel is None and isinstance(self._backend, Kernels)
        has_calls = isinstance(self._subject.target, Function) and not opaque
        tested, device = self._backend if kernel is None else kernel, self._device or tensors.CPU
        if has_calls and quantised.is_open(verdict) and (scheme := quantised.scheme_of(tested, self._tolerances)):
            with self._client(self._backend, None) as client:
                verdict = quantised.judged(
                    client, tested, scheme, case, values, verdict, self._tolerances, device, clock
                )
        elif inside and has_calls and verdict.kind != VALIDATION:  # eager's error already says where
            diagnosis = Diagnosis(
                self._client, self._backend, self._scope, self._tolerances, device, clock, out, layers
            )
            try:
                verdict = diagnosis.of(case, values, verdict, kernel)
            except (DeviceLost, Poisoned) as lost:
                verdict = replace(verdict, notes=(f"the search inside it ended with {lost}", faults.POISONED))
        try:
            with clock.limited() if self._scope.derivatives else contextlib.nullcontext():
                verdict = derivatives.of_call(verdict, *whole, self._scope, self._backend, device, self._derivative)
        except TimeIsUp:
            if verdict:
                verdict = replace(verdict, status="undecided", message="it ran out of time before its derivatives")
        verdict = replace(verdict, notes=(*refusal, *verdict.notes, *self._notes()), details=str(verdict.details))
        if verdict.layers and (layers or self._out or not verdict):
            return pages.with_page(verdict, case, self._backend.name, out)
        return verdict

    def _whole(self, given: conventions.Given) -> tuple[Verdict, tuple[Case, Values]]:
        """The verdict on one call, and that call with a module's weights and buffers, unless these spoil judging it."""

        def judge(call: conventions.Given) -> Verdict:
            case, values = self._conventions.adapted(call)
            with self._client(self._backend, None) as client:
                trial = replace(self._trial(Drawn(self._subject.op, case), values), even_if_invalid=True)
                result = client.run(trial)
                if result.last.kind == VALIDATION and VALIDATION in self._tolerances.strict:
                    return conclusions.with_reproducer(client, result.failures[0], self._root("compare"))
            return refusals.as_note(result.last)

        state = weights.Weights(self._subject, varied=False, gradients=self._scope.gradients)
        case, values = state.with_state(given.case, given.values, self._device or tensors.CPU)
        verdict = judge(replace(given, case=case, values=values))
        if case is not given.case and verdict.status in ("invalid", "unsupported") and self._subject.kernel is None:
            state.notes.append(f"the weights' gradients and the buffers were not judged: {verdict.message}")
            verdict, case, values = judge(given), given.case, given.values
        whole = self._conventions.adapted(replace(given, case=case, values=values))
        return replace(verdict, notes=(*verdict.notes, *state.notes)), whole

    def _derivative(self, case: Case, values: Values) -> Verdict:
        """The verdict on the user's call with a transform. A failure comes with a reproducer."""
        try:
            with self._client(self._backend, None) as client:
                result = client.run(self._trial(Drawn(self._subject.op, case), values))
                if result.failures:
                    return conclusions.with_reproducer(client, result.failures[0], self._root("compare"))
                return result.last
        except DeviceLost as lost:
            return replace(lost.verdict, notes=(faults.POISONED,))

    def _notes(self) -> Iterator[str]:
        """What a verdict leaves out."""
        info = planning.info(self._backend, [])
        if self._gradients_lost:
            yield NO_GRADIENTS
        yield from info.notes
        if info.not_tested:
            yield f"not tested on {info.name}: {', '.join(info.not_tested)}"
        if str(self._tolerances):
            yield f"tolerances: {self._tolerances}"

    @randomness.kept()
    def of_inputs(
        self, inputs: Any, corpus: Any, known: Any, cases: int | None, time: Any, every_cause: bool = False
    ) -> tuple[CheckSummary, Tally]:
        """Searches the user's strategy, or else the examples and their variations, and the corpus' calls.

        Gives what was judged, if nothing new failed.
        """
        __tracebackhide__ = True
        budget = _Budget(cases, None if time is None else amounts.seconds("time", str(time)), every_cause)
        summary = Summary(backends=[planning.info(self._backend, [self._subject.op])])
        narrator, accepted = Narrator(self._title, self._profile), self._known(known)
        with faults.reported(lambda: self._client(self._backend, None), self._tolerances, self._root("check")):
            if not isinstance(inputs, SearchStrategy):
                why = self._of_generator(inputs, corpus, accepted, budget, summary, narrator)
            else:
                if corpus:
                    self._generator([], corpus)  # a corpus that is of no use is an error before the search, not after
                why = self._of_strategy(inputs, accepted, budget, summary, narrator)
                if corpus and (every_cause or not summary.new):
                    why = self._of_generator(None, corpus, accepted, budget, summary, narrator)
        tested = narrator.finish(why)
        if summary.problems:
            raise OwnFailure(f"difftest itself failed; please report this:\n{summary.problems[0]}")
        if summary.new:
            self._fail(summary.new if every_cause else summary.new[:1], tested)
        if summary.stopped:
            raise OwnFailure(f"the search did not finish: {summary.stopped}")
        return tested, conclusions.unless_empty(conclusions.total(summary), self._title)

    def _of_generator(
        self,
        inputs: Iterable[Any] | None,
        corpus: Any,
        known: Sequence[Finding],
        budget: _Budget,
        summary: Summary,
        narrator: Narrator,
    ) -> str:
        """Runs past failures, the user's examples, and then drawn cases. Says why it stopped."""
        __tracebackhide__ = True
        op, backend, profile = self._subject.op, self._backend, self._profile
        given = [] if inputs is None else [self._example(call) for call in conventions.examples_in(inputs)]
        generator = self._generator([example.case for example in given], corpus)
        trials = []
        for index, example in enumerate(given):
            case, values = self._conventions.adapted(example)
            assert isinstance(generator, examples.FromExamples)
            trials.append(self._trial(replace(generator.own(index), case=case), values))
        summary.settings["device"] = str(self._device or tensors.CPU)
        key = self._key([example.case.signature for example in given])
        with self._worker(generator) as worker:
            search = Exploration(worker, backend, op, summary, known, profile, narrator, key, budget.every_cause)
            search.replay_past_failures()
            for trial in trials:
                if not search.over:
                    search.take(self._own_example(worker, trial))
            if backend.traits.batch > 1 or backend.traits.dynamic:
                search.counted(budget.cases_or(profile.scaled(_BUILT_CASES)), budget.seconds)
            else:
                share = _WITH_GRADIENTS / 100 if self._subject.gradients_demanded else None
                share = derivatives.share_with_backward(self._scope, share)
                own, cases = [trial.drawn for trial in trials], budget.cases_or(profile.scaled(PLANNED_CASES))
                search.planned(cases, budget.seconds, own, share, self._scope.transforms)
            if VALIDATION in self._tolerances.strict:
                search.invalid()
            return search.finish()

    def _of_strategy(
        self,
        strategy: SearchStrategy[Any],
        known: Sequence[Finding],
        budget: _Budget,
        summary: Summary,
        narrator: Narrator,
    ) -> str:
        __tracebackhide__ = True
        with contextlib.ExitStack() as stack:
            # The worker starts at the first example, which may be what names the device.
            client = functools.cache(lambda: stack.enter_context(self._client(self._backend, None)))
            search = StrategySearch(self._drawn_trial, client, summary, known, self._profile, narrator)
            search.further = self._transformed
            cases = budget.cases_or(self._profile.scaled(_STRATEGY_CASES))
            return search.run(strategy, cases, budget.seconds, self._key("a strategy"), budget.every_cause)

    def _drawn_trial(self, example: Any) -> Trial | None:
        """The trial of a strategy's example, unless the user has ruled it out."""
        sequence = isinstance(example, list) and bool(example) and all(isinstance(call, Example) for call in example)
        if not sequence:
            return self._drawn_call(example)
        if self._backend.traits.batch > 1 and not self._backend.traits.dynamic:
            raise UsageError(f"a sequence of sizes needs a kernel or a dynamic backend, not {self._backend.name}")
        trials = [trial for trial in map(self._drawn_call, example) if trial]
        if len(trials) < len(example) or len({skeleton(trial.drawn.case) for trial in trials}) > 1:
            return None
        case = as_steps([trial.drawn.case for trial in trials])
        checks = [(step, trial.checks[0][1]) for step, trial in enumerate(trials)]
        return Trial(Drawn(self._subject.op, case), checks, explain=True)

    def _drawn_call(self, example: Any) -> Trial | None:
        found = self._example(example)
        if not (self._in_scope(found.case) and self._conventions.allows(found.case, found.values)):
            return None
        case, values = weights.varied(found.case, found.values, self._device or tensors.CPU)
        case, values = self._conventions.adapted(replace(found, case=case, values=values))
        return self._trial(Drawn(self._subject.op, case), values, users=False)

    def _transformed(self, trial: Trial) -> list[Trial]:
        """A strategy's call in each mode of the forward-mode and second derivatives that were asked for."""
        (_, sample), case, device = trial.checks[-1], trial.drawn.case, self._device or tensors.CPU
        if not self._scope.transforms or len(case.steps) > 1 or not isinstance(sample, Sample):
            return []
        with logged(derivatives.NotDifferentiable):
            found = derivatives.cases(case, sample.values, self._scope, device)
            return [replace(trial, drawn=Drawn(trial.drawn.op, one)) for one in found]
        return []

    def _key(self, inputs: object) -> bytes:
        """Names this search in the example database. It holds no source, which changes as the kernel is mended."""
        tested = [self._subject.kernel or self._backend, operators.callee(self._subject.target)]
        names = [
            (getattr(item, "__module__", ""), getattr(item, "__qualname__", type(item).__qualname__)) for item in tested
        ]
        own = self._scope
        scope = (own.dtypes, sorted(own.layouts), own.gradients, own.limits, *(own.derivatives or ()))
        return repr(("difftest", self._title, names, scope, str(self._tolerances), str(self._device), inputs)).encode()

    def gaps(self, judged: Tally, asked: Sequence[torch.dtype], gradients: bool | None) -> Iterator[str]:
        """A sentence for each thing that the user asked for and that a search which found nothing never judged."""
        yield from self._weights.notes if self._weights else ()
        yield from conclusions.dtype_gaps(judged, self._title, asked)
        wanted = gradients or (self._examples_differentiate and self._scope.gradients)
        yield from derivatives.gaps(judged, self._scope, self._backend, self._title)
        wanted = self._scope.backward and bool(wanted or self._scope.derivatives)
        if wanted and ("judged", "gradients") not in judged.exercised and not self._gradients_lost:
            why = "no call that was judged has one" if gradients else "it has no backward; gradients=True would fail it"
            yield f"no gradient was judged of {self._title}: {why}"

    def _fail(self, found: Sequence[Finding], tested: CheckSummary) -> NoReturn:
        __tracebackhide__ = True
        root = self._root("check")
        mismatches = [conclusions.mismatch(finding, tested.counts, self._tolerances, root) for finding in found]
        for mismatch, finding in zip(mismatches, found, strict=True):
            mismatch.__cause__ = errors.cause(finding.observed.verdict)
        raise conclusions.joined(mismatches, tested) from mismatches[0].__cause__

    def _known(self, given: Any) -> list[Finding]:
        folders = [given] if isinstance(given, str | os.PathLike) else given or []
        target = self._subject.target if isinstance(self._subject.target, Function) else None
        return [finding for folder in folders for finding in finding_files.load_all(Path(folder), target)]

    def _generator(self, given: Sequence[Case], corpus: Any) -> Generator:
        target = self._subject.target
        generator: Generator | None = None
        if given:
            generator = examples.FromExamples(str(target), self._scope, lambda: given)
            generator.fixed_sizes = weights.fixed_sizes(given, self._device or tensors.CPU)
            if any(case.requires_grad for case in given) and isinstance(self._backend, Kernels):
                self._backend.always_gradients = True
        elif isinstance(target, str):
            generator = catalogue.generator(target, public.load_corpus(corpus), self._scope)
        elif corpus:
            recorded = public.load_corpus(corpus).records(
                f"{target.callable.__module__}.{getattr(target.callable, '__qualname__', '')}"
            )
            made = [as_recorded(record, target) for record in recorded]
            generator = examples.FromExamples(str(target), self._scope, lambda: made) if made else None
        if generator is None:
            raise UsageError(
                f"nothing says what {target} takes: give inputs=[(x, y), ...], a Hypothesis strategy, or a corpus= "
                "that records it. An operator, such as like=torch.ops.aten.add.Tensor, needs none of these."
            )
        if not generator.dtypes():
            raise UsageError(f"{target} takes none of the dtypes that dtypes= allows")
        self._conventions.bind(generator)
        taken = [*self._subject.names(), *(item.name for case in given for item in case.inputs)]
        for name in self._scope.limits.names:
            if name not in taken and name.rstrip("0123456789") not in taken:
                raise unknown("argument in sizes=", name, taken, f"{target} takes {', '.join(dict.fromkeys(taken))}.")
        if self._subject.gradients_demanded and not self._scope.transforms:
            generator.with_gradients = _WITH_GRADIENTS
        return generator

    def _in_scope(self, case: Case) -> bool:
        try:
            for item in case.inputs:
                if item.state is None:
                    self._scope.limits.require(item.name, item.sizes)
        except Rejected:  # routine: a strategy knows nothing of the limits
            return False
        floats = [item.dtype for item in case.inputs if item.dtype.is_floating_point]
        laid = all(item.layouts <= self._scope.layouts | {"contiguous"} for item in case.inputs)
        return (laid or not self._backend.traits.strides) and (not floats or floats[0] in self._scope.dtypes)

    def _own_example(self, worker: Worker, trial: Trial) -> Result:
        __tracebackhide__ = True
        result = worker.client(self._backend.name).run(trial)
        why, cause = printable(result.last.message), errors.cause(result.last)
        if result.last.status == "invalid":
            raise UsageError(f"{self._subject.op} rejects one of your examples: {why}") from cause
        if result.last.status == "unsupported":
            raise Mismatch(f"{self._backend.name} refuses one of your own examples: {why}", "error") from cause
        return result
