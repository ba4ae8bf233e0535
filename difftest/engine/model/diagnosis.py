"""From the verdict on a user's whole model to the place that goes wrong, and a finding that needs no model."""

import contextlib
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import torch

from difftest.backends import Backend, Onnx
from difftest.backends.onnx.shipped_file import OnnxFile
from difftest.core.case import Case, Values
from difftest.core.errors import OwnFailure, first_line
from difftest.core.finding import Finding, Sample
from difftest.core.runtime import randomness
from difftest.core.runtime.time_limit import TimeIsUp
from difftest.core.tolerances import Tolerances
from difftest.core.verdict import LOUD, Cause, Verdict
from difftest.engine.execution import errors
from difftest.engine.execution.trials import Trial
from difftest.engine.model import causes, doubts, file_matching, gradients, handover
from difftest.engine.model.clock import OUT_OF_TIME, Clock
from difftest.engine.model.layers.matching import Pool
from difftest.engine.model.layers.recording import NoLayers, Recording
from difftest.engine.model.layers.study import Study
from difftest.engine.model.locating import Located, Locator
from difftest.engine.model.submodules import Descent
from difftest.engine.model.tracing import Trace
from difftest.engine.storage import store
from difftest.engine.triage import investigation
from difftest.engine.workers.client import ExecutorClient
from difftest.engine.workers.sandbox import Died, OutOfTime
from difftest.report import findings
from difftest.repro import reproducer
from difftest.semantics import operators
from difftest.strategies.draw import Scope
from difftest.strategies.generators import Drawn, Generator

_log = logging.getLogger(__name__)
Clients = Callable[[Backend, Generator | None], AbstractContextManager[ExecutorClient]]
# A model of so few computing calls is no longer than its own subgraphs.
_SHORT = 3
_NUMBERS = ("value", "nonfinite", "memory")


class Diagnosis:
    """The search inside one model, for `compare`. A pass that needs the search is `undecided` unless it ends well."""

    def __init__(
        self,
        clients: Clients,
        backend: Backend,
        scope: Scope,
        tolerances: Tolerances,
        device: torch.device,
        clock: Clock,
        out: Path,
        layers: bool = False,
    ) -> None:
        """`layers` asks for the table by layer even where the verdict does not need it."""
        self._clients, self._backend, self._scope, self._device, self._out = clients, backend, scope, device, out
        self._tolerances, self._clock, self._always_layers = tolerances, clock, layers
        self._until = clock.end_of_search()
        self._so_far = Verdict("undecided")  # the answer, should time run out now

    def of(self, case: Case, values: Values, whole: Verdict, kernel: object = None) -> Verdict:
        """`whole` is the verdict on the case, which is one call of the user's module or function.

        With a `kernel`, the case is of the reference that the kernel is held to.
        """
        if whole.status not in ("pass", "fail", "undecided"):
            return whole
        settled = doubts.convincing(whole, doubts.coarsest_epsilon(case, self._backend.traits.autocast))
        self._so_far = doubts.noting(whole, OUT_OF_TIME) if settled else doubts.unsettled(whole, OUT_OF_TIME)
        try:
            with self._clock.limited():
                if kernel is None:
                    return self._of_backend(case, values, whole)
                return self._of_kernel(case, values, whole, kernel)
        except (TimeIsUp, OutOfTime):
            return self._so_far
        except Exception as error:  # the verdict took long to reach, and a failure stands without its cause
            if isinstance(error, OwnFailure) and whole.status != "fail":
                raise
            verdict = doubts.unsettled(whole, f"the search inside it failed; please report this: {first_line(error)}")
            return replace(verdict, details=whole.details or errors.Account.of(error))

    def _trace(self, case: Case, values: Values) -> Trace:
        with randomness.kept(self._device), torch.inference_mode(False), torch.enable_grad():
            return Trace.of(case, values, self._device, self._backend.traits.autocast)

    def _of_backend(self, case: Case, values: Values, whole: Verdict) -> Verdict:
        try:
            trace = self._trace(case, values)
        except Exception as error:
            why = f"it could not be traced into calls: {first_line(error)}"
            epsilon = doubts.coarsest_epsilon(case, self._backend.traits.autocast)
            return doubts.noting(whole, why) if doubts.convincing(whole, epsilon) else doubts.unsettled(whole, why)
        short = sum(call.computes for call in trace.traced) <= _SHORT
        settled = whole.status != "fail" and (short or doubts.convincing(whole, trace.epsilon))
        # A file shows its layers without another build, so it is always asked.
        study, whole = self._by_layer(case, values, whole, self._backend, settled, isinstance(self._backend, OnnxFile))
        if settled and (study is None or study.first_wrong is None):
            return whole
        among: Sequence[int] = ()
        if study and (index := study.first_wrong) is not None:
            paths = study.paths(index)
            among = [at for at, call in enumerate(trace.traced) if call.place.path in paths]
            whole = self._placed(whole, causes.in_layer(study, index, trace, among))
        elif placed := gradients.cause(_model(case), trace, whole):
            whole, among = self._placed(whole, placed[0]), placed[1]
        elif study and self._clears(study, whole, trace.epsilon):
            return doubts.noting(whole, "it is less accurate than eager, but rounding explains what each layer adds")
        return self._searched(case, values, trace, whole, among, study)

    def _of_kernel(self, case: Case, values: Values, whole: Verdict, kernel: object) -> Verdict:
        """A kernel stands for its reference as a whole, so only a module has anything to look into."""
        model = _model(case)
        if not (isinstance(model, torch.nn.Module) and isinstance(kernel, torch.nn.Module) and [*model.children()]):
            return whole
        settled = whole.status == "pass" and doubts.as_accurate_as_eager(whole)
        study, whole = self._by_layer(case, values, whole, kernel, settled)
        if study and (index := study.first_wrong) is not None:
            rows = (*study.evidence(index), *causes.weights_row("module", causes.other_values(model, kernel)))
            return self._placed(whole, Cause(study.rows[index].module, rows=rows))
        if whole.kind == "gradient" and (placed := gradients.cause(model, self._trace(case, values), whole)):
            return self._placed(whole, placed[0])
        if whole.status == "fail":
            return doubts.noting(
                whole, "no submodule was found to give other values than the reference's on the same inputs"
            )
        return whole

    def _by_layer(
        self, case: Case, values: Values, whole: Verdict, tested: object, settled: bool, free: bool = False
    ) -> tuple[Study | None, Verdict]:
        """The model's layers, and the verdict with their table, if it needs them or was asked to have them."""
        needed = (
            whole.kind in _NUMBERS if whole.status == "fail" else not (settled or doubts.as_accurate_as_eager(whole))
        )
        wanted = self._always_layers or (free and whole.kind not in LOUD)
        if not ((needed or wanted) and isinstance(_model(case), torch.nn.Module)):
            return None, whole
        self._clock.say(f"the whole is {doubts.standing(whole)}; comparing it layer by layer")
        try:
            with self._client(self._backend) as client:
                recording = Recording(case, values, self._device, self._backend.traits.autocast, whole.absent)
                # The user's own tolerances are for the outputs, and what they pass is passed.
                own = self._tolerances.oracle or self._tolerances.flat
                accuse = whole.status == "fail" or not own
                study = Study.of(client, tested, recording, case, values, self._tolerances, accuse)
        except OutOfTime:
            raise
        except Exception as error:
            _log.debug("the model's layers could not be read", exc_info=True)
            why = str(error) if isinstance(error, NoLayers) else first_line(error)
            return None, doubts.noting(
                whole, f"it was not judged by layer: {why}"
            ) if needed or self._always_layers else whole
        self._so_far = replace(self._so_far, layers=study.layers)
        return study, replace(whole, layers=study.layers)

    def _clears(self, study: Study, whole: Verdict, epsilon: float) -> bool:
        """Whether a pass that is far worse than eager stands, because its layers account for that."""
        allowed = bool(self._tolerances.precision or self._tolerances.slack)
        rows = [row for row in study.rows.values() if row.suspect]
        explained = (
            all(row.limit is not None for row in rows) if allowed else not (rows or doubts.is_wide(whole, epsilon))
        )
        return whole.status == "pass" and explained and study.clears(whole)

    def _placed(self, whole: Verdict, cause: Cause) -> Verdict:
        if whole.status != "fail":
            message = "rounding could explain the outputs, but a layer is wrong on its own inputs"
            whole = replace(whole, status="fail", kind="value", message=message)
        self._clock.say(f"it goes wrong in {cause.module}")
        self._so_far = doubts.noting(replace(whole, cause=cause), OUT_OF_TIME)
        return replace(whole, cause=cause)

    def _searched(
        self, case: Case, values: Values, trace: Trace, whole: Verdict, among: Sequence[int], study: Study | None
    ) -> Verdict:
        """`among` are the calls of the layer at fault, if that is known."""
        if whole.status == "pass" and doubts.is_wide(whole, trace.epsilon) and not doubts.as_accurate_as_eager(whole):
            whole = replace(whole, status="undecided", message="it is within a wide budget, but far worse than eager")
        whole = doubts.noting(whole, *(f"{op} was not traced: it has {what}" for op, what in trace.left_out.items()))
        if isinstance(self._backend, OnnxFile):
            return self._of_file(self._backend, case, values, trace, whole, among, study)
        if whole.cause and not among:
            return whole
        self._clock.say(f"judging {len(among) or len(trace)} of its calls in short subgraphs")
        locator, finished = self._locate(self._backend, trace, whole, among)
        if locator.best is not None:
            return self._caused(self._backend, trace, locator.best, whole, finished)
        if not finished:
            return doubts.unsettled(whole, OUT_OF_TIME)
        if whole.cause:
            return doubts.noting(whole, "no subgraph of its calls fails alone, so there is no reproducer")
        return self._by_module(case, values, whole) if whole.status == "fail" else doubts.cleared(whole, trace, locator)

    @contextlib.contextmanager
    def _client(self, backend: Backend, generator: Generator | None = None) -> Iterator[ExecutorClient]:
        with self._clients(backend, generator) as client:
            client.deadline = self._until
            yield client

    def _locate(self, backend: Backend, trace: Trace, whole: Verdict, among: Sequence[int]) -> tuple[Locator, bool]:
        with self._client(backend) as client:
            locator = Locator(client, trace, whole, among)
            try:
                locator.search()
            except OutOfTime:
                return locator, False
        return locator, True

    def _caused(self, backend: Backend, trace: Trace, located: Located, whole: Verdict, finished: bool) -> Verdict:
        computing = [index for index in located.subgraph if trace.traced[index].computes] or located.subgraph
        rows = [*(row for row in (whole.cause.rows if whole.cause else ()) if row[0] in ("layer", "adds"))]
        rows += [row for index in computing[-4:] for row in trace.rows(index)]
        rows.append(("there", located.failure.verdict.message))
        place = trace.traced[computing[-1]].place
        if whole.status != "fail":
            message = "rounding could explain the outputs, but a subgraph of the model is wrong on its own arguments"
            whole = replace(whole, status="fail", kind=located.failure.verdict.kind, message=message)
        self._so_far = doubts.noting(
            replace(whole, cause=Cause(place.module, place.source, rows=tuple(rows))), OUT_OF_TIME
        )
        self._clock.say(f"a subgraph in {place.module or 'it'} fails alone; reducing it to a reproducer")
        finding, folder = self._reduced(backend, located), None
        try:
            folder = store.write_finding(self._out / "findings", finding).resolve()
        except OSError as error:
            finding = finding.with_analysis(caveat=f"the reproducer could not be written: {error}")
        rows.append(("finding", findings.title(finding)))
        script = folder / reproducer.SCRIPT if folder and finding.analysis.files else None
        cause = Cause(
            place.module, place.source, finding.observed.ops, script, (*rows, *findings.details(finding, folder))
        )
        if not finished or time.monotonic() > self._until:
            whole = doubts.noting(whole, OUT_OF_TIME)
        return replace(whole, cause=cause)

    def _reduced(self, backend: Backend, located: Located) -> Finding:
        first, found = located.failure, list[Finding]()
        for generator, drawn in handover.ways(first.case, first.sample.values, self._scope):
            failure = replace(first, drawn=drawn)
            with self._clients(backend, generator) as client:
                # Confirming writes the reproducer, so it is done however late it is.
                lead = investigation.Lead(investigation.draft(backend.name, failure), failure)
                lead = investigation.confirm(client, lead)
                client.deadline = self._until
                in_time = lead.finding.analysis.confirmed and time.monotonic() < self._until
                finding = investigation.reduce(client, lead) if in_time else lead.finding
                if not finding.observed.sample.users and _holds_some(
                    finding.observed.sample.values, first.sample.values
                ):
                    client.deadline = math.inf
                    finding = finding.with_observed(sample=replace(finding.observed.sample, users=True))
                    finding = investigation.with_reproducer(client, finding, try_out=in_time)
            found.append(finding)
            if not in_time or finding.observed.elements < first.case.elements:
                break
        return min(found, key=lambda finding: finding.observed.elements)

    def _by_module(self, case: Case, values: Values, whole: Verdict) -> Verdict:
        def judge(part: Case, given: Values) -> Verdict:
            with self._client(self._backend) as client:
                return client.run(Trial.of(Drawn(part.ops[0], part), [Sample(given, users=True)])).last

        descent = Descent(judge, whole)
        notes = [
            "no subgraph of its calls fails alone, so there is no reproducer: the failure needs the model's own "
            "Python, or its weights as constants"
        ]
        try:
            with randomness.kept(self._device):
                descent.search(case, values, self._device)
        except (OutOfTime, Died):
            notes.append(OUT_OF_TIME)
        rows = (("module", descent.name), ("there", descent.verdict.message))
        return doubts.noting(replace(whole, cause=Cause(descent.name, rows=rows) if descent.name else None), *notes)

    def _of_file(
        self,
        backend: OnnxFile,
        case: Case,
        values: Values,
        trace: Trace,
        whole: Verdict,
        among: Sequence[int],
        study: Study | None,
    ) -> Verdict:
        if doubts.as_accurate_as_eager(whole) and whole.status != "fail":
            return doubts.noting(whole, "the file cannot be cut into subgraphs, which would be judged more closely")
        if whole.status == "pass":
            whole = doubts.unsettled(whole, "a file cannot be cut into subgraphs, which alone could settle it")
        layers = [name for name, _ in backend.layers()]
        trial = Trial.of(Drawn(case.ops[0], case), [Sample(values, users=True)], explain=True)
        # A layer is found with the runtime's optimiser off, which is then not to blame.
        suspects = layers[: -2 if whole.cause else -1]
        with self._client(backend) as client:
            without = ((name, client.run(trial, layer).last) for layer, name in enumerate(suspects))
            blame = next((name for name, found in without if found and doubts.as_accurate_as_eager(found)), layers[-1])
        cause, note = (
            whole.cause or Cause(),
            f"the file is right without {blame}, which cannot be followed node by node",
        )
        if blame == layers[-1]:
            note = "a file cannot be cut, so nothing of it was reduced; its tensors were only matched with the model's"
            try:
                if not whole.cause:
                    pool = study.pool if study else Pool(backend.intermediates(case, values, self._device))
                    cause = file_matching.cause(trace, pool or Pool({}), range(len(trace)))
                if not among or causes.reads_weights(_model(case), trace, among):
                    stale = causes.weights_row("file", file_matching.other_weights(backend, _model(case)))
                    cause = replace(cause, rows=(*cause.rows, *stale))
            except Exception as error:
                note = f"the file's own tensors could not be read: {first_line(error)}"
        verdict = doubts.noting(replace(whole, cause=replace(cause, rows=(*cause.rows, ("blame", blame)))), note)
        self._so_far = doubts.noting(verdict, OUT_OF_TIME)
        computing = [index for index in among if trace.traced[index].computes]
        return self._afresh(Onnx(providers=backend.providers), trace, verdict, computing or among)

    def _afresh(self, fresh: Onnx, trace: Trace, verdict: Verdict, among: Sequence[int]) -> Verdict:
        """If today's exporter or runtime is wrong on the model's calls too, that much can be cut and reduced."""
        self._clock.say(f"exporting {len(among) or len(trace)} of its calls afresh, to see if they are wrong too")
        fresh.prepare(self._device)
        locator, finished = self._locate(fresh, trace, replace(verdict, status="undecided"), among)
        if locator.best is None:
            asked = among or range(len(trace))
            passed, whose = len(set(asked).difference(locator.unjudged())), "that layer's" if among else "its"
            clear = f"exported afresh, {passed} of {whose} {len(asked)} calls pass, none fails"
            return doubts.noting(verdict, clear if finished else OUT_OF_TIME)
        assert verdict.cause is not None
        found = self._caused(fresh, trace, locator.best, replace(verdict, cause=None), finished)
        assert found.cause is not None
        rows = (*verdict.cause.rows, ("afresh", "a new export is wrong too, perhaps for the same reason:"))
        return replace(found, cause=replace(found.cause, rows=(*rows, *found.cause.rows)))


def _model(case: Case) -> object:
    return operators.callee(case.calls[0].target)


def _holds_some(reduced: Values, own: Values) -> bool:
    """Whether some of the user's numbers are left, of which the reproducer must then warn. Round ones tell nothing."""
    left = [value.double().flatten() for value in reduced if value.is_floating_point()]
    telling = torch.cat([torch.empty(0), *(value[value * 4 != (value * 4).round()] for value in left)])
    return len(telling) > 0 and any(bool(torch.isin(v.double(), telling).any()) for v in own if v.is_floating_point())
