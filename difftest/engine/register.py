"""A campaign's findings and the known ones, kept to one for each cause."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from difftest.core import triggers
from difftest.core.finding import Finding, kin, static
from difftest.core.summary import Event, Found, Merged, Summary
from difftest.core.triggers import Trigger
from difftest.engine import causes


class Register:
    def __init__(self, summary: Summary, known: Sequence[Finding], emit: Callable[[Event], None]) -> None:
        self.summary, self._emit = summary, emit
        self._by_stem: dict[tuple[str, str], dict[str, Finding]] = {}
        # One that was merged into another operator's stays on its shelf, since its triggers tell its own failures.
        self._merged_into: dict[str, Finding] = {}
        for finding in (*(replace(one, known=True, hits=0) for one in known), *summary.findings.values()):
            self._shelf(finding)[finding.id] = finding

    def __iter__(self) -> Iterator[Finding]:
        return (finding for alike in self._by_stem.values() for finding in alike.values())

    def _shelf(self, finding: Finding) -> dict[str, Finding]:
        return self._by_stem.setdefault((static(finding.backend), kin(finding.stem)), {})

    def alike(self, backend: str, stem: str) -> list[Finding]:
        """Those on any form of this operator and backend."""
        return [*self._by_stem.get((static(backend), kin(stem)), {}).values()]

    def find(self, name: str) -> Finding:
        return next(finding for finding in self if finding.id == name)

    def reserves(self, draft: Finding) -> bool:
        """Whether its id belongs to a finding that is no longer worked on."""
        holder = self._shelf(draft).get(draft.id)
        return holder is not None and (holder.known or holder.id in self._merged_into)

    def stale(self, backend: str) -> dict[str, list[tuple[Trigger, ...]]]:
        """The triggers of the findings that a backend would meet again, by their operators' kin."""
        found: dict[str, list[tuple[Trigger, ...]]] = {}
        for finding in self:
            if finding.triggers and finding.backend in (backend, static(backend)):
                found.setdefault(kin(finding.stem), []).append(finding.triggers)
        return found

    def publish(self, finding: Finding) -> None:
        first = finding.id not in self.summary.findings
        self.summary.findings[finding.id] = self._shelf(finding)[finding.id] = finding
        self._emit(Found(finding, first))

    def hit(self, finding: Finding, again: bool = False) -> None:
        """`again` is for a failure that an earlier run has counted."""
        finding = self._standing_for(finding)
        finding.hits += not again
        if finding.id in self.summary.fixed:  # its own case passes, but its cause is still there
            self.summary.fixed.remove(finding.id)
        if finding.id not in self.summary.findings:
            finding.seconds_to_find = self.summary.seconds
            self.publish(finding)

    def met(self, finding: Finding, backend: str, ops: Sequence[str]) -> None:
        finding = self._standing_for(finding)
        met = [op for op in ops if len(ops) == 1 and op not in finding.ops] + [backend] * (backend != finding.backend)
        if fresh := [name for name in met if name not in finding.also]:
            finding.also = [*finding.also, *fresh]
            if finding.id in self.summary.findings:
                self.publish(finding)

    def settle(self, finding: Finding, before: Finding, unsettled: Collection[str]) -> Finding:
        """Enter a finding whose investigation has ended, and give the one that now stands for it.

        `before` is as it was when it began, since reducing may drop a call. The `unsettled` ids are left alone.
        """
        self._shelf(before).pop(finding.id, None)
        if twin := self._twin(finding):
            self._merge(finding, twin)
            return twin
        neighbour = self._sharing_its_cause(finding)
        self.publish(finding)  # even one that is merged next keeps its reproducer
        if neighbour:
            self._merge(finding, neighbour)
            self._shelf(finding)[finding.id], self._merged_into[finding.id] = finding, neighbour
            return neighbour
        # Those that were met first on the dynamic form of its backend.
        for other in self.alike(finding.backend, finding.stem):
            free = not other.known and other.id not in (*unsettled, *self._merged_into)
            if free and static(other.backend) == finding.backend != other.backend and _absorbs(finding, other):
                self._merge(other, finding)
                self.publish(finding)
        return finding

    def adopt(self, finding: Finding) -> Finding:
        """What another campaign's finding becomes here. Give the known first, then those with triggers."""
        same = (
            one
            for one in self.alike(finding.backend, finding.stem)
            if one.triggers == finding.triggers and one.resembles(finding.backend, finding.stem, finding.verdict)
        )
        twin = next(same, None)
        name, count = finding.id, 1
        while finding.id in self.summary.findings:  # an id stands for a case, which two causes can share
            count += 1
            finding = replace(finding, id=f"{name}-{count}")
        if (twin := twin or self._twin(finding) or self._sharing_its_cause(finding)) is None:
            self.publish(finding)
            return finding
        twin.seconds_to_find = min(twin.seconds_to_find, finding.seconds_to_find)
        twin.duplicates = list(dict.fromkeys([*twin.duplicates, *finding.duplicates]))
        if twin.id == name:
            twin.hits += finding.hits
            self.publish(twin)
        else:
            self.publish(finding)  # so that it has a folder to be kept in
            self._merge(finding, twin)
        return twin

    def _standing_for(self, finding: Finding) -> Finding:
        return self._merged_into.get(finding.id, finding)

    def _twin(self, finding: Finding) -> Finding | None:
        """Reduced cases are at the heart of their triggers, so one that meets another's shares its cause."""
        for other in self.alike(finding.backend, finding.stem):
            if other.id != finding.id and _absorbs(other, finding):
                return self._standing_for(other)
        return None

    def _sharing_its_cause(self, finding: Finding) -> Finding | None:
        others = (one for one in self if one.id != finding.id and causes.shared(one, finding))
        return next(map(self._standing_for, others), None)

    def _merge(self, duplicate: Finding, into: Finding) -> None:
        self._merged_into |= {name: into for name, one in self._merged_into.items() if one is duplicate}
        self.summary.findings.pop(duplicate.id, None)
        self._shelf(duplicate).pop(duplicate.id, None)
        self.hit(into)
        into.hits += duplicate.hits - 1
        into.duplicates = [*into.duplicates, duplicate.id, *duplicate.duplicates]
        self.met(into, duplicate.backend, duplicate.ops)
        self._emit(Merged(duplicate, into))


def _absorbs(kept: Finding, other: Finding) -> bool:
    """Whether one can stand for the other. Its triggers are widened where that is needed."""
    if kept.covers(other):
        return True
    # A known finding masks its own triggers only, never a failure that goes beyond them.
    if kept.known or kept.blame != other.blame or kept.triggers is None or other.triggers is None:
        return False
    if not kept.resembles(other.backend, other.stem, other.verdict):
        return False
    if other.kind == "error":
        kept.triggers = triggers.join(kept.triggers, other.triggers)
    elif all(trigger.holds(kept.features) for trigger in other.triggers):
        kept.triggers = other.triggers
    elif causes.variants(kept, other):
        kept.triggers = _widened(kept, other)
    else:
        return False
    return True


def _widened(kept: Finding, variant: Finding) -> tuple[Trigger, ...]:
    """Where little is left of the triggers, they must still not take in a NaN or an infinity that neither has."""
    joined = triggers.join(kept.triggers or (), variant.triggers or ())
    bounds = (Trigger(name, "in", (False,)) for name in ("a NaN or infinity", "a NaN"))
    bound = next((one for one in bounds if one.holds(kept.features) and one.holds(variant.features)), None)
    return (*joined, bound) if bound and bound not in joined else joined
