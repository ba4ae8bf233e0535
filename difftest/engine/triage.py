"""Sorts failures: each is a hit of a finding, waits for one, or is a lead that is isolated, confirmed and reduced."""

from dataclasses import dataclass, field, replace

from difftest.core.finding import Finding, kin, urgency
from difftest.core.verdict import Verdict
from difftest.engine import investigation
from difftest.engine.investigation import Lead
from difftest.engine.register import Register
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
    def __init__(self, register: Register) -> None:
        self._register, self._summary = register, register.summary
        self._open: dict[str, _Open] = {}
        self._abandoned: dict[str, _Open] = {}  # confirmed, but their triggers were not learnt in time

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
        alike = [one for one in self._register.alike(backend, stem) if one.resembles(backend, stem, verdict)]
        for finding in alike:
            if finding.explains(backend, stem, verdict, failure.features):
                self._register.met(finding, backend, failure.ops)
                self._register.hit(finding, again)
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
        if self._register.reserves(draft):
            draft = replace(draft, id=f"{draft.id}-2")  # the same case, beyond that finding's triggers
        # One that an earlier run left unreduced, or that was flaky, gets another chance under its own id.
        if (unfinished := next((one for one in own if one.triggers is None), None)) and (
            again or unfinished.hits < 4 * _MOST_ALIKE
        ):
            draft = replace(
                draft, id=unfinished.id, hits=unfinished.hits + (not again), seconds_to_find=unfinished.seconds_to_find
            )
        elif unfinished or len(own) >= _MOST_ALIKE or draft.id in self._summary.findings:
            self._register.hit(unfinished or self._summary.findings.get(draft.id) or own[-1], again)
            return
        self._open[draft.id] = _Open(Lead(draft, failure), failure.ticket)

    def _traced(self, backend: str, failure: Failure, again: bool = False) -> bool:
        """Whether a program holds a call, or calls, that a finding already says are wrong."""
        stems, verdict = {kin(operators.stem(op)) for op in failure.ops}, failure.verdict
        programs = (one for one in self._register if len(one.ops) > 1 and stems >= set(kin(one.stem).split("+")[:-1]))
        suspects = [(one, failure.features) for one in programs]
        for part in failure.parts:
            suspects += [
                (one, part.features) for one in self._register.alike(backend, operators.stem(part.case.ops[0]))
            ]
        for finding, features in suspects:
            if finding.explains(backend, finding.stem, _as_seen_by(finding, verdict), features):
                self._register.hit(finding, again)
                return True
        return False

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
            self._register.publish(finding)
            return
        del self._open[finding.id]
        self._abandoned.pop(finding.id, None)
        standing = self._register.settle(finding, task.lead.finding, self._open)
        if standing is finding and finding.confirmed and finding.triggers is None:
            self._abandoned[finding.id] = one
        for backend, failure in one.waiting if finding.triggers is not None or finding.flaky else ():
            standing.hits -= 1
            self.admit(backend, failure, isolated=True)

    def close(self) -> None:
        """What time did not allow to be confirmed is reported as it stands."""
        asked = {key: value for key, value in self._summary.settings.items() if key in ("device", "leeway", "imports")}
        for finding in (one.lead.finding for one in self._open.values() if one.stage != "reduce"):
            # No lab has described itself for one that was never run alone, and `replay` needs to make one.
            setup = finding.setup or {"spec": finding.backend, **asked}
            self._register.publish(replace(finding, setup=setup, caveat="time ran out before it was run alone"))
        self._open.clear()


def _as_seen_by(finding: Finding, verdict: Verdict) -> Verdict:
    """One call's wrong dtype or shape, or wrong value, may be any of these by the end of a program."""
    spreads = ("value", "nonfinite", "dtype", "shape")
    return finding.verdict if finding.kind in spreads and verdict.kind in (*spreads, "mutation") else verdict


def _priority(failure: Failure) -> tuple[object, ...]:
    return *urgency(failure.verdict, failure.features), failure.case.elements
