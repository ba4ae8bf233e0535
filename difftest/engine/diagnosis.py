"""From the verdict on a user's whole model to the place that goes wrong, and a finding that needs no model."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import torch

from difftest.backends import Backend, Onnx
from difftest.backends.onnx_file import OnnxFile
from difftest.core.case import Case, Values
from difftest.core.errors import first_line
from difftest.core.finding import Finding, Sample
from difftest.core.verdict import Cause, Verdict
from difftest.engine import file_matching, handover, investigation, store
from difftest.engine.bench import Bench
from difftest.engine.locating import Located, Locator
from difftest.engine.sandbox import Died, OutOfTime
from difftest.engine.submodules import Descent
from difftest.engine.tracing import Trace
from difftest.engine.trials import Trial
from difftest.report import findings, reproducer
from difftest.strategies.draw import Scope
from difftest.strategies.generators import Drawn, Generator

Benches = Callable[[Backend, Generator | None], AbstractContextManager[Bench]]
# A budget of more than this share of a typical element would let a real fault through.
_WIDE = 0.01
# A model of so few computing calls is no longer than its own stretches.
_SHORT = 3
# Honest implementations differ from float64 by about as much: within this factor, give or take as many ulps.
_AS_EAGER = 4.0
_OUT_OF_TIME = "the search ran out of time; allow it more with time= or --time"


class Diagnosis:
    def __init__(
        self, benches: Benches, backend: Backend, scope: Scope, device: torch.device, seconds: float, out: Path
    ) -> None:
        self._benches, self._backend, self._scope, self._device, self._out = benches, backend, scope, device, out
        self._until = time.monotonic() + seconds

    def of(self, case: Case, values: Values, whole: Verdict) -> Verdict:
        """`whole` is the verdict on the case, which is one call of the user's module or function."""
        if whole.status not in ("pass", "fail", "undecided"):
            return whole
        try:
            return self._searched(case, values, whole)
        except Exception as error:  # the verdict took long to reach, and stands without a cause
            return _noting(whole, f"the search inside it failed; please report this: {first_line(error)}")

    def _searched(self, case: Case, values: Values, whole: Verdict) -> Verdict:
        try:
            with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
                trace = Trace.of(case, values, self._device, self._backend.traits.autocast)
        except Exception as error:
            return _noting(whole, f"it could not be traced into calls: {first_line(error)}")
        short = sum(one.computes for one in trace.traced) <= _SHORT
        if whole.status != "fail" and (short or _convincing(whole, trace)):
            return whole
        if whole.status == "pass" and _wide(whole, trace) and not _as_accurate_as_eager(whole):
            whole = replace(whole, status="undecided", message="it is within a wide budget, but far worse than eager")
        whole = _noting(whole, *(f"{op} was not traced: it has {what}" for op, what in trace.left_out.items()))
        if isinstance(self._backend, OnnxFile):
            return self._of_file(self._backend, case, values, trace, whole)
        locator, finished = self._locate(self._backend, trace, whole)
        if locator.best is not None:
            return self._caused(self._backend, trace, locator.best, whole, finished)
        if not finished:
            return _noting(whole, _OUT_OF_TIME)
        return self._by_module(case, values, whole) if whole.status == "fail" else _cleared(whole, trace, locator)

    @contextlib.contextmanager
    def _bench(self, backend: Backend, generator: Generator | None = None) -> Iterator[Bench]:
        with self._benches(backend, generator) as bench:
            bench.deadline = self._until
            yield bench

    def _locate(self, backend: Backend, trace: Trace, whole: Verdict) -> tuple[Locator, bool]:
        with self._bench(backend) as bench:
            locator = Locator(bench, trace, whole)
            try:
                locator.search()
            except OutOfTime:
                return locator, False
        return locator, True

    def _caused(self, backend: Backend, trace: Trace, located: Located, whole: Verdict, finished: bool) -> Verdict:
        finding, folder = self._reduced(backend, located), None
        try:
            folder = store.write_finding(self._out / "findings", finding).resolve()
        except OSError as error:
            finding = replace(finding, caveat=f"the reproducer could not be written: {error}")
        computing = [index for index in located.stretch if trace.traced[index].computes] or located.stretch
        rows = [row for index in computing[-4:] for row in trace.rows(index)]
        rows += [("there", located.failure.verdict.message), ("finding", findings.title(finding))]
        place = trace.traced[computing[-1]].place
        script = folder / reproducer.SCRIPT if folder and finding.files else None
        cause = Cause(place.module, place.source, finding.ops, script, (*rows, *findings.details(finding, folder)))
        if whole.status != "fail":
            message = "rounding could explain the outputs, but a stretch of the model is wrong on its own arguments"
            whole = replace(whole, status="fail", kind=located.failure.verdict.kind, message=message)
        late = not finished or time.monotonic() > self._until
        return _noting(replace(whole, cause=cause), *[_OUT_OF_TIME] * late)

    def _reduced(self, backend: Backend, located: Located) -> Finding:
        first, found = located.failure, list[Finding]()
        for generator, drawn in handover.ways(first.case, first.sample.values, self._scope):
            failure = replace(first, drawn=drawn)
            with self._benches(backend, generator) as bench:
                # Confirming writes the reproducer, so it is done however late it is.
                lead = investigation.Lead(investigation.draft(backend.name, failure), failure)
                lead = investigation.confirm(bench, lead)
                bench.deadline = self._until
                in_time = lead.finding.confirmed and time.monotonic() < self._until
                finding = investigation.reduce(bench, lead) if in_time else lead.finding
                if not finding.sample.users and _holds_some(finding.sample.values, first.sample.values):
                    bench.deadline = math.inf
                    finding = replace(finding, sample=replace(finding.sample, users=True))
                    finding = replace(finding, files=bench.ask("prove", finding, in_time)[0][0])
            found.append(finding)
            if not in_time or finding.elements < first.case.elements:
                break
        return min(found, key=lambda finding: finding.elements)

    def _by_module(self, case: Case, values: Values, whole: Verdict) -> Verdict:
        def judge(part: Case, given: Values) -> Verdict:
            with self._bench(self._backend) as bench:
                return bench.one(Trial.of(Drawn(part.ops[0], part), [Sample(given, users=True)])).last

        descent = Descent(judge, whole)
        notes = [
            "no stretch of its calls fails alone, so there is no reproducer: the failure needs the model's own "
            "Python, or its weights as constants"
        ]
        try:
            with torch.random.fork_rng(devices=[]):
                descent.search(case, values, self._device)
        except (OutOfTime, Died):
            notes.append(_OUT_OF_TIME)
        rows = (("module", descent.name), ("there", descent.verdict.message))
        return _noting(replace(whole, cause=Cause(descent.name, rows=rows) if descent.name else None), *notes)

    def _of_file(self, backend: OnnxFile, case: Case, values: Values, trace: Trace, whole: Verdict) -> Verdict:
        if _as_accurate_as_eager(whole) and whole.status != "fail":
            return _noting(whole, "the file was judged only as a whole, since it cannot be cut into stretches")
        layers, blame = [name for name, _ in backend.layers()], None
        with self._bench(backend) as bench, contextlib.suppress(OutOfTime):
            trial = Trial.of(Drawn(case.ops[0], case), [Sample(values, users=True)], explain=True)
            without = ((name, bench.one(trial, layer).last) for layer, name in enumerate(layers[:-1]))
            blame = next((name for name, one in without if one and _as_accurate_as_eager(one)), layers[-1])
        if blame is None:
            return _noting(whole, _OUT_OF_TIME)
        cause, note = Cause(), f"the file is right without {blame}, which cannot be followed node by node"
        if blame == layers[-1]:
            note = "a file cannot be cut, so nothing of it was reduced; its tensors were only matched with the model's"
            try:
                cause = file_matching.cause(backend, case, values, trace, self._device)
            except Exception as error:
                note = f"the file's own tensors could not be read: {first_line(error)}"
        verdict = _noting(replace(whole, cause=replace(cause, rows=(*cause.rows, ("blame", blame)))), note)
        return self._afresh(Onnx(providers=backend.providers), trace, verdict)

    def _afresh(self, fresh: Onnx, trace: Trace, verdict: Verdict) -> Verdict:
        """If today's exporter or runtime is wrong on the model's calls too, that much can be cut and reduced."""
        fresh.prepare(self._device)
        locator, finished = self._locate(fresh, trace, replace(verdict, status="undecided"))
        if locator.best is None:
            clear = (
                f"exported afresh, {len(trace) - len(locator.unjudged())} of its {len(trace)} calls pass, none fails"
            )
            return _noting(verdict, clear if finished else _OUT_OF_TIME)
        assert verdict.cause is not None
        found = self._caused(fresh, trace, locator.best, verdict, finished)
        assert found.cause is not None
        rows = (*verdict.cause.rows, ("afresh", "a new export is wrong too, perhaps for the same reason:"))
        return replace(found, cause=replace(found.cause, rows=(*rows, *found.cause.rows)))


def _convincing(whole: Verdict, trace: Trace) -> bool:
    return whole.status == "pass" and not _wide(whole, trace) and _as_accurate_as_eager(whole)


def _wide(whole: Verdict, trace: Trace) -> bool:
    return any(row.budget_ulps * trace.epsilon > _WIDE for row in whole.accuracy)


def _as_accurate_as_eager(whole: Verdict) -> bool:
    return all(row.backend_ulps <= _AS_EAGER * (row.eager_ulps + _AS_EAGER) < math.inf for row in whole.accuracy)


def _cleared(whole: Verdict, trace: Trace, locator: Locator) -> Verdict:
    """No stretch fails. That settles an undecided model only if its own build is about as accurate as eager."""
    left = locator.unjudged()
    note = f"the whole settles little, so its {len(trace)} calls were also judged in short stretches: "
    if left:
        ops = sorted({str(trace.graph.calls[index].target) for index in left})
        return _noting(whole, f"{note}none fails, and {len(left)} could not be judged ({', '.join(ops[:4])})")
    if whole.accuracy and _as_accurate_as_eager(whole) and not trace.left_out:
        whole = replace(whole, status="pass", message="")
    return _noting(whole, f"{note}all pass")


def _holds_some(reduced: Values, own: Values) -> bool:
    """Whether some of the user's numbers are left, of which the reproducer must then warn. Round ones tell nothing."""
    left = [value.double().flatten() for value in reduced if value.is_floating_point()]
    telling = torch.cat([torch.empty(0), *(value[value * 4 != (value * 4).round()] for value in left)])
    return len(telling) > 0 and any(bool(torch.isin(v.double(), telling).any()) for v in own if v.is_floating_point())


def _noting(verdict: Verdict, *notes: str) -> Verdict:
    return replace(verdict, notes=(*verdict.notes, *notes))
