"""One operator or kernel, searched in the caller's process until the first finding."""

import contextlib
import os
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import hypothesis
import torch
from hypothesis.strategies import SearchStrategy

from difftest.backends import Backend, Kernels
from difftest.backends.onnx_file import OnnxFile
from difftest.core import amounts, tensors
from difftest.core.case import Case, Function, Values
from difftest.core.errors import Mismatch, NothingJudged, UsageError
from difftest.core.finding import Finding, Sample
from difftest.core.leeway import Leeway
from difftest.core.summary import Summary
from difftest.core.verdict import Verdict
from difftest.engine import conventions, devices, investigation, processes, settings, setups, store, stored
from difftest.engine.bench import Bench
from difftest.engine.campaign import Campaign
from difftest.engine.conventions import Conventions, Given
from difftest.engine.diagnosis import Diagnosis
from difftest.engine.lab import Lab
from difftest.engine.pools import Inline
from difftest.engine.sandbox import InProcess, Limits, Sandbox
from difftest.engine.schedule import Schedule
from difftest.engine.subjects import Subject
from difftest.engine.tasks import Worker
from difftest.engine.trials import Failure, Trial
from difftest.report import findings, reproducer
from difftest.strategies import catalogue, examples, public
from difftest.strategies.draw import Scope
from difftest.strategies.generators import Drawn, Generator, as_recorded

# Signatures by default: about two seconds' worth where nothing is built, and two builds where something is.
_DIRECT_CASES = 80
_BUILT_CASES = 64
_NO_GRADIENTS = (
    "gradients are not tested: isolate=True forks this process, and autograd refuses to run in a fork of one that "
    "has already run a backward. Make this call first, or in a process of its own, or without isolate=True."
)


class Search:
    def __init__(
        self,
        subject: Subject,
        calling: Conventions,
        scope: Scope,
        leeway: Leeway,
        device: torch.device | str | None,
        seed: int = 0,
        isolate: bool = False,
        out: Any = None,
        imports: Sequence[str] = (),
    ) -> None:
        self._subject, self._backend = subject, subject.backend
        self._scope = settings.scope_for(subject.backend, scope)
        self._device = None if device is None else devices.parse(device)
        self._seed, self._isolate, self._out = seed, isolate, out
        self._conventions, self._imports = calling, imports
        self._leeway = replace(leeway, clobbers=calling.clobbered)
        # Autograd forbids writing to what it differentiates by.
        gradients = self._scope.gradients and not calling.clobbered
        self._notes = [_NO_GRADIENTS] * (gradients and isolate and processes.forks_lose_gradients())
        for note in self._notes:
            warnings.warn(note, RuntimeWarning, stacklevel=3)
        self._scope = replace(self._scope, written=frozenset((*calling.clobbered, *calling.blank)), gradients=gradients)

    def of_call(self, args: Sequence[Any], kwargs: Mapping[str, Any], seconds: float = 0.0) -> Verdict:
        """`seconds` are for searching inside a module or function, once it has been judged whole."""
        case, values = self._conventions.adapted(self._example((tuple(args), dict(kwargs))))
        if isinstance(self._backend, OnnxFile):
            self._backend.fit(case)
        with self._worker() as worker:
            result = worker.bench(self._backend.name).one(self._trial(Drawn(self._subject.op, case), values))
        verdict = result.last
        # A kernel stands for its reference as a whole, so it has no calls to search among.
        if seconds and isinstance(self._subject.target, Function) and not isinstance(self._backend, Kernels):
            device, out = self._device or tensors.CPU, self._root("compare")
            verdict = Diagnosis(self._bench, self._backend, self._scope, device, seconds, out).of(case, values, verdict)
        info = settings.info(self._backend, [])
        notes = [
            *self._notes,
            *info.notes,
            *[f"not tested on {info.name}: {', '.join(info.not_tested)}"] * bool(info.not_tested),
        ]
        return replace(verdict, notes=(*verdict.notes, *notes, *[f"leeway: {self._leeway}"] * bool(str(self._leeway))))

    def of_generator(self, inputs: Iterable[Any] | None, corpus: Any, known: Any, cases: int | None, time: Any) -> None:
        __tracebackhide__ = True
        op, backend = self._subject.op, self._backend
        given = [] if inputs is None else [self._example(one) for one in conventions.examples_in(inputs)]
        generator = self._generator([one.case for one in given], corpus)
        trials = []
        for index, example in enumerate(given):
            case, values = self._conventions.adapted(example)
            assert isinstance(generator, examples.FromExamples)
            trials.append(self._trial(replace(generator.own(index), case=case), values))
        seconds = None if time is None else amounts.seconds("time", str(time))
        cases = cases or (None if seconds else _DIRECT_CASES if backend.traits.batch == 1 else _BUILT_CASES)
        summary = Summary(backends=[settings.info(backend, [op])])
        with self._worker(generator) as worker:
            failures = [failure for trial in trials for failure in self._own_example(worker, trial)]
            schedules = {backend.name: Schedule([op], backend.traits, self._seed, cases)}
            campaign = Campaign(summary, schedules, Inline(worker), (), _known(known), seconds)
            campaign.stop_at_first = True
            campaign.admit(backend.name, failures[:1])
            campaign.run()
        if summary.problems:
            raise RuntimeError(f"difftest itself failed; please report this:\n{summary.problems[0]}")
        if summary.new:
            raise self._mismatch(summary.new[0], summary.counts())
        if summary.silent_backends() and not trials:
            raise self._nothing(sum((tally.notes for tally in summary.tallies.values()), Counter[str]()))

    def of_strategy(self, strategy: SearchStrategy[Any], cases: int | None, time: Any) -> None:
        """Hypothesis draws and shrinks, so that every input is one that the strategy can give."""
        __tracebackhide__ = True
        counts, notes, failures = Counter[str](), Counter[str](), list[Failure]()
        until = amounts.deadline(None if time is None else amounts.seconds("time", str(time)))
        with contextlib.ExitStack() as stack:
            workers: list[Worker] = []

            @hypothesis.seed(self._seed)
            @hypothesis.settings(
                max_examples=cases or (10**9 if time else _DIRECT_CASES),
                database=None,
                deadline=None,
                phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
                report_multiple_bugs=False,
                suppress_health_check=list(hypothesis.HealthCheck),
                verbosity=hypothesis.Verbosity.quiet,
            )
            @hypothesis.given(strategy)
            def search(example: Any) -> None:
                if until() and not failures:
                    raise _TimeIsUp
                found = self._example(example)
                hypothesis.assume(self._conventions.allows(found.case, found.values) and self._in_scope(found.case))
                case, values = self._conventions.adapted(found)
                workers[:] = workers or [stack.enter_context(self._worker())]
                result = (
                    workers[0].bench(self._backend.name).one(self._trial(Drawn(self._subject.op, case), values, False))
                )
                counts.update(result.counts)
                notes.update(result.notes)
                failures.extend(result.failures)
                assert not result.failures

            try:
                search()
            except (_TimeIsUp, hypothesis.errors.Unsatisfiable):
                pass
            except (AssertionError, hypothesis.errors.Flaky):
                if not failures:
                    raise
            if failures:
                draft = investigation.draft(self._backend.name, failures[-1])
                lead = investigation.confirm(
                    workers[0].bench(self._backend.name), investigation.Lead(draft, failures[-1])
                )
                raise self._mismatch(replace(lead.finding, reduced=True), counts) from None
        if not counts["pass"]:
            raise self._nothing(notes)

    def _example(self, example: Any) -> Given:
        """Unless the user named a device, cases run where their first example's tensors are."""
        given = self._conventions.read(example)
        self._device = self._device or given.device
        return given

    def _trial(self, drawn: Drawn, values: Values, users: bool = True) -> Trial:
        return Trial.of(drawn, [Sample(values, users=users)], explain=users)

    def _generator(self, given: Sequence[Case], corpus: Any) -> Generator:
        target = self._subject.target
        generator: Generator | None = None
        if given:
            generator = examples.FromExamples(str(target), self._scope, lambda: given)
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
        return generator

    def _in_scope(self, case: Case) -> bool:
        floats = [item.dtype for item in case.inputs if item.dtype.is_floating_point]
        laid = all(item.layouts <= self._scope.layouts | {"contiguous"} for item in case.inputs)
        return (laid or not self._backend.traits.strides) and (not floats or floats[0] in self._scope.dtypes)

    def _own_example(self, worker: Worker, trial: Trial) -> list[Failure]:
        __tracebackhide__ = True
        result = worker.bench(self._backend.name).one(trial)
        if result.last.status == "invalid":
            raise UsageError(f"{self._subject.op} rejects one of your examples: {result.last.message}")
        if result.last.status == "unsupported":
            raise Mismatch(f"{self._backend.name} refuses one of your own examples: {result.last.message}", "error")
        return result.failures

    @contextlib.contextmanager
    def _bench(self, backend: Backend, generator: Generator | None) -> Iterator[Bench]:
        with self._worker(generator, backend) as worker:
            yield worker.bench(backend.name)

    @contextlib.contextmanager
    def _worker(self, generator: Generator | None = None, backend: Backend | None = None) -> Iterator[Worker]:
        backend, device = backend or self._backend, self._device or tensors.CPU
        backend.prepare(device)
        setup = setups.of(backend, self._subject.op) | ({"imports": list(self._imports)} if self._imports else {})
        lab = Lab(
            backend,
            device,
            self._leeway,
            lambda op: generator or Generator(op, self._scope),
            self._seed,
            setup,
        )
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.random.fork_rng(devices=[]))
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
            if backend.traits.autocast:  # it is switched on for each run, and the reference must be free of it
                stack.enter_context(torch.autocast(device.type, enabled=False))
            stack.enter_context(devices.pinned(device))
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            if not self._isolate:
                yield Worker(InProcess(lambda: {backend.name: lab}))
                return
            if not processes.can_fork(device):
                raise UsageError(
                    "isolate=True forks this process, which cannot be done once an accelerator is in use. Put the "
                    f"kernel in a dict in a file, and use `difftest run --backend FILE.py:NAME --device {device}`."
                )
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            sandbox = Sandbox(lambda: {backend.name: lab}, device, scratch, Limits(), fork=True)
            yield Worker(stack.enter_context(contextlib.closing(sandbox)))

    def _root(self, name: str) -> Path:
        return Path(os.fspath(self._out)) if self._out else store.ROOT / name

    def _mismatch(self, finding: Finding, counts: Counter[str]) -> Mismatch:
        folder = None
        try:
            folder = store.write_finding(self._root("check") / "findings", finding).resolve()
        except OSError as error:
            finding = replace(finding, caveat=f"the reproducer could not be written: {error}")
        lines = [
            findings.text(finding, folder),
            *[f"  {'leeway':<10}{self._leeway}"] * bool(str(self._leeway)),
        ]
        lines += [f"  {'refused':<10}{counts['unsupported']} other calls"] * bool(counts["unsupported"])
        return Mismatch(
            "\n".join(lines), finding.kind, folder / reproducer.SCRIPT if folder and finding.files else None
        )

    def _nothing(self, notes: Counter[str]) -> NothingJudged:
        reasons = [f"\n  {count} times {note}" for note, count in notes.most_common(3)]
        why = "".join(reasons) or " No call was drawn: do where=, dtypes= and layouts= leave any?"
        return NothingJudged(f"nothing was judged of {self._subject.op} on {self._backend.name}.{why}")


class _TimeIsUp(BaseException):
    """Not an `Exception`, which Hypothesis would try to shrink."""


def _known(given: Any) -> list[Finding]:
    folders = [] if given is None else [given] if isinstance(given, str | os.PathLike) else given
    return [finding for folder in folders for finding in stored.load_all(Path(folder))]
