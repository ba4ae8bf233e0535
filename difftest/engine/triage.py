"""Sorts failures into findings: one for each cause."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from difftest.core.finding import Finding, kin, static, urgency
from difftest.core.summary import Event, Found, Merged, Summary
from difftest.core.triggers import Trigger
from difftest.core.verdict import Verdict
from difftest.engine import investigation
from difftest.engine.investigation import Lead
from difftest.engine.tasks import Confirm, Isolate, Reduce, Task
from difftest.engine.trials import Failure
from difftest.semantics import operators

# Failures that resemble a finding whose triggers are not learnt yet wait for them, up to this many.
_MOST_WAITING = 8
# After this many findings that resemble each other, their triggers are not telling them apart, and further
# failures count as hits of the last. Without it, one stubborn operator could take the whole night.
_MOST_ALIKE = 6


# In the order of their turns. A finding is announced and stored only once it is confirmed.
_TASKS: dict[str, type[Confirm | Isolate | Reduce]] = {"confirm": Confirm, "isolate": Isolate, "reduce": Reduce}


@dataclass
class _Open:
    """A finding that is still being confirmed or reduced."""

    lead: Lead
    ticket: tuple[str, int, str] | None
    stage: str = "confirm"  # a key of `_TASKS`
    running: bool = False
    again: bool = False  # as in `admit`
    waiting: list[tuple[str, Failure]] = field(default_factory=list)


class Triage:
    def __init__(self, summary: Summary, known: Sequence[Finding], emit: Callable[[Event], None]) -> None:
        self._summary, self._emit = summary, emit
        self._open: dict[str, _Open] = {}
        self._abandoned: dict[str, _Open] = {}  # confirmed, but their triggers were not learnt in time
        # A finding that was merged for its site stays among these, since its triggers tell its operator's failures.
        self._merged_into: dict[str, Finding] = {}
        self._by_stem: dict[tuple[str, str], dict[str, Finding]] = {}
        for finding in (*(replace(one, known=True, hits=0) for one in known), *summary.findings.values()):
            self._alike(finding.backend, finding.stem)[finding.id] = finding

    def _alike(self, backend: str, stem: str) -> dict[str, Finding]:
        return self._by_stem.setdefault((static(backend), kin(stem)), {})

    def _every(self) -> Iterator[Finding]:
        return (finding for alike in self._by_stem.values() for finding in alike.values())

    def find(self, name: str) -> Finding:
        return next(finding for finding in self._every() if finding.id == name)

    def stale(self, backend: str) -> dict[str, list[tuple[Trigger, ...]]]:
        """The triggers of the findings that a backend would meet again, by their operators' kin."""
        found: dict[str, list[tuple[Trigger, ...]]] = {}
        for finding in self._every():
            if finding.triggers and finding.backend in (backend, static(backend)):
                found.setdefault(kin(finding.stem), []).append(finding.triggers)
        return found

    def isolating(self, backend: str) -> int:
        return sum(one.stage == "isolate" and one.lead.finding.backend == backend for one in self._open.values())

    @property
    def backlog(self) -> list[str]:
        """The backend of each finding that still needs work."""
        return [one.lead.finding.backend for one in self._open.values()]

    @property
    def tickets(self) -> list[tuple[str, str, int, str]]:
        """Those of the failures that still need work, each after its backend."""
        return [
            (backend, *ticket)
            for one in (*self._open.values(), *self._abandoned.values())
            for backend, ticket in [(one.lead.finding.backend, one.ticket), *((b, f.ticket) for b, f in one.waiting)]
            if ticket
        ]

    def admit(self, backend: str, failure: Failure, again: bool = False, isolated: bool = False) -> None:
        """`again` is for a failure that an earlier run has counted."""
        if len(failure.ops) > 1 and failure.drawn.answers and not isolated:
            if not self._traced(backend, failure, again):
                draft = replace(investigation.draft(backend, failure), seconds_to_find=self._summary.seconds)
                self._open.setdefault(draft.id, _Open(Lead(draft, failure), failure.ticket, "isolate", again=again))
            return
        stem, verdict = failure.stem, failure.verdict
        alike = [one for one in self._alike(backend, stem).values() if one.resembles(backend, stem, verdict)]
        for finding in alike:
            if finding.explains(backend, stem, verdict, failure.features):
                self._met(finding, backend, failure.ops)
                self.hit(finding, again)
                return
        for one in self._open.values():
            if one.stage != "isolate" and one.lead.finding.resembles(backend, stem, verdict):
                one.lead.finding.hits += not again
                one.waiting = sorted([*one.waiting, (backend, failure)], key=lambda pair: _priority(pair[1]))[
                    :_MOST_WAITING
                ]
                return
        own = [one for one in alike if not one.known and one.backend == backend]
        draft = replace(
            investigation.draft(backend, failure), seconds_to_find=self._summary.seconds, batch=failure.batch
        )
        taken = (one.id for one in self._alike(backend, stem).values() if one.known or one.id in self._merged_into)
        if draft.id in taken:
            draft = replace(draft, id=f"{draft.id}-2")  # the same case, beyond that finding's triggers
        # One that an earlier run left unreduced, or that was flaky, gets another chance under its own id.
        if (unfinished := next((one for one in own if one.triggers is None), None)) and (
            again or unfinished.hits < 4 * _MOST_ALIKE
        ):
            draft = replace(
                draft, id=unfinished.id, hits=unfinished.hits + (not again), seconds_to_find=unfinished.seconds_to_find
            )
        elif unfinished or len(own) >= _MOST_ALIKE or draft.id in self._summary.findings:
            self.hit(unfinished or self._summary.findings.get(draft.id) or own[-1], again)
            return
        self._open[draft.id] = _Open(Lead(draft, failure), failure.ticket)

    def _traced(self, backend: str, failure: Failure, again: bool = False) -> bool:
        """Whether a program holds a call, or calls, that a finding already says are wrong."""
        stems, verdict = {kin(operators.stem(op)) for op in failure.ops}, failure.verdict
        programs = (one for one in self._every() if len(one.ops) > 1 and stems >= set(kin(one.stem).split("+")[:-1]))
        suspects = [(one, failure.features) for one in programs]
        for part in failure.parts:
            suspects += [
                (one, part.features) for one in self._alike(backend, operators.stem(part.case.ops[0])).values()
            ]
        for finding, features in suspects:
            if finding.explains(backend, finding.stem, _as_seen_by(finding, verdict), features):
                self.hit(finding, again)
                return True
        return False

    def _met(self, finding: Finding, backend: str, ops: Sequence[str]) -> None:
        finding = self._merged_into.get(finding.id, finding)
        met = [op for op in ops if len(ops) == 1 and op not in finding.ops] + [backend] * (backend != finding.backend)
        if fresh := [name for name in met if name not in finding.also]:
            finding.also = [*finding.also, *fresh]
            if finding.id in self._summary.findings:
                self._publish(finding)

    def adopt(self, finding: Finding) -> Finding:
        """What another campaign's finding becomes here. Give the known first, then those with triggers."""
        alike = list(self._alike(finding.backend, finding.stem).values())
        same = (
            one
            for one in alike
            if one.triggers == finding.triggers and one.resembles(finding.backend, finding.stem, finding.verdict)
        )
        twin = next(same, None)
        name, count = finding.id, 1
        while finding.id in self._summary.findings:  # an id stands for a case, which two causes can share
            count += 1
            finding = replace(finding, id=f"{name}-{count}")
        if (twin := twin or self._twin(finding) or self._at_its_site(finding)) is None:
            self._publish(finding)
            return finding
        twin.seconds_to_find = min(twin.seconds_to_find, finding.seconds_to_find)
        twin.duplicates = list(dict.fromkeys([*twin.duplicates, *finding.duplicates]))
        if twin.id == name:
            twin.hits += finding.hits
            self._publish(twin)
        else:
            self._publish(finding)  # so that it has a folder to be kept in
            self._merge(finding, twin)
        return twin

    def hit(self, finding: Finding, again: bool = False) -> None:
        finding = self._merged_into.get(finding.id, finding)
        finding.hits += not again
        if finding.id in self._summary.fixed:  # its own case passes, but its cause is still there
            self._summary.fixed.remove(finding.id)
        if finding.id not in self._summary.findings:
            finding.seconds_to_find = self._summary.seconds
            self._publish(finding)

    def next_task(self, backend: str, reduce: bool) -> Task | None:
        for stage, kind in [*_TASKS.items()][: 3 if reduce else 1]:
            ready = [one for one in self._open.values() if one.stage == stage and not one.running]
            ready = [one for one in ready if one.lead.finding.backend == backend]
            for one in sorted(ready, key=lambda one: _priority(one.lead.failure)):
                if stage == "isolate" and self._traced(backend, one.lead.failure, one.again):  # by a newer finding
                    del self._open[one.lead.finding.id]
                    continue
                one.running = True
                return kind(backend, one.lead)
        return None

    def take(self, task: Confirm | Isolate | Reduce) -> None:
        one = self._open[task.lead.finding.id]
        one.running, hits = False, one.lead.finding.hits
        if task.lost or (task.cut_short and not isinstance(task, Reduce)):
            return
        if isinstance(task, Isolate):
            del self._open[task.lead.finding.id]
            self.admit(task.backend, task.failure or task.lead.failure, one.again, isolated=True)
            return
        finding = replace((task.finding if isinstance(task, Reduce) else None) or task.lead.finding, hits=hits)
        finding.batch = () if finding.confirmed else finding.batch
        if isinstance(task, Confirm) and finding.confirmed:
            one.lead, one.stage = Lead(finding, task.lead.failure), "reduce"
            self._publish(finding)
            return
        del self._open[finding.id]
        self._alike(finding.backend, task.lead.finding.stem).pop(finding.id, None)  # reducing may drop a call
        self._abandoned.pop(finding.id, None)
        twin = self._twin(finding)
        twin = twin and self._merged_into.get(twin.id, twin)
        if twin is None and (twin := self._at_its_site(finding)):
            self._publish(finding)  # so that its reproducer is kept
            self._merge(finding, twin)
            self._alike(finding.backend, finding.stem)[finding.id], self._merged_into[finding.id] = finding, twin
        elif twin is None:
            if finding.confirmed and finding.triggers is None:
                self._abandoned[finding.id] = one
            self._publish(finding)
            self._absorb(finding)
        else:
            self._merge(finding, twin)
        for backend, failure in one.waiting if finding.triggers is not None or finding.flaky else ():
            (twin or finding).hits -= 1
            self.admit(backend, failure, isolated=True)

    def _absorb(self, finding: Finding) -> None:
        """Those that were met first on the dynamic form of its backend."""
        for other in [*self._alike(finding.backend, finding.stem).values()]:
            settled = not other.known and other.id not in (*self._open, *self._merged_into)
            settled = settled and other.backend != finding.backend
            if settled and finding.explains(other.backend, other.stem, other.verdict, other.features):
                self._merge(other, finding)

    def close(self) -> None:
        """What time did not allow to be confirmed is reported as it stands."""
        for one in self._open.values():
            if one.stage != "reduce":
                self._publish(replace(one.lead.finding, caveat="time ran out before it was run alone"))
        self._open.clear()

    def _twin(self, finding: Finding) -> Finding | None:
        """Reduced cases are at the heart of their triggers, so one that meets another's shares its cause."""
        for other in self._alike(finding.backend, finding.stem).values():
            if other.id != finding.id and other.triggers is not None:
                if other.explains(finding.backend, finding.stem, finding.verdict, finding.features):
                    return other
                same_error = finding.kind == "error" and other.resembles(finding.backend, finding.stem, finding.verdict)
                if same_error and finding.triggers is not None and not other.known and other.blame == finding.blame:
                    other.triggers = tuple(trigger for trigger in other.triggers if trigger in finding.triggers)
                    return other
                # A known finding masks its own triggers only, never a failure that goes beyond them.
                wider = finding.explains(other.backend, other.stem, other.verdict, other.features)
                if wider and not other.known and (other.backend, other.blame) == (finding.backend, finding.blame):
                    other.triggers = finding.triggers
                    return other
        return None

    def _at_its_site(self, finding: Finding) -> Finding | None:
        others = (one for one in self._every() if one.id != finding.id and one.shares_site(finding))
        return next((self._merged_into.get(one.id, one) for one in others), None)

    def _merge(self, duplicate: Finding, into: Finding) -> None:
        self._merged_into |= {name: into for name, one in self._merged_into.items() if one is duplicate}
        self._summary.findings.pop(duplicate.id, None)
        self._alike(duplicate.backend, duplicate.stem).pop(duplicate.id, None)
        self.hit(into)
        into.hits += duplicate.hits - 1
        into.duplicates = [*into.duplicates, duplicate.id, *duplicate.duplicates]
        self._met(into, duplicate.backend, duplicate.ops)
        self._emit(Merged(duplicate, into))

    def _publish(self, finding: Finding) -> None:
        first = finding.id not in self._summary.findings
        self._summary.findings[finding.id] = self._alike(finding.backend, finding.stem)[finding.id] = finding
        self._emit(Found(finding, first))


def _as_seen_by(finding: Finding, verdict: Verdict) -> Verdict:
    """One call's wrong dtype or shape, or wrong value, may be any of these by the end of a program."""
    spreads = ("value", "nonfinite", "dtype", "shape")
    return finding.verdict if finding.kind in spreads and verdict.kind in (*spreads, "mutation") else verdict


def _priority(failure: Failure) -> tuple[object, ...]:
    return *urgency(failure.verdict, failure.features), failure.case.elements
