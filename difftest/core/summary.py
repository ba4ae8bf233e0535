"""What a campaign has come to so far, and the events through which it says so."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from difftest.core.finding import Finding


@dataclass
class Tally:
    """For one operator on one backend."""

    signatures: int = 0
    judged_signatures: int = 0
    dynamic_builds: int = 0
    counts: Counter[str] = field(default_factory=Counter)  # checks, by status
    exercised: set[tuple[str, str]] = field(default_factory=set)
    notes: Counter[str] = field(default_factory=Counter)

    @property
    def judged(self) -> int:
        return self.counts["pass"] + self.counts["fail"]


@dataclass
class BackendInfo:
    name: str
    ops: list[str]
    description: str  # with the user's settings
    not_tested: list[str]  # oracles that do not apply
    notes: list[str] = field(default_factory=list)


@dataclass
class Summary:
    settings: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, Any] = field(default_factory=dict)
    backends: list[BackendInfo] = field(default_factory=list)
    tallies: dict[tuple[str, str], Tally] = field(default_factory=dict)  # by (operator, backend)
    findings: dict[str, Finding] = field(default_factory=dict)
    fixed: list[str] = field(default_factory=list)  # known findings that were replayed and passed
    histogram: Counter[int] = field(default_factory=Counter)
    left_out: list[str] = field(default_factory=list)  # what was asked for and not run, with the reason
    problems: list[str] = field(default_factory=list)  # failures of difftest itself
    seconds: float = 0.0
    # How many tickets each backend has handed out, which is where a resumed campaign carries on.
    cursors: dict[str, int] = field(default_factory=dict)
    # Positions beyond each cursor that have been counted, since batches end out of order or are cut short.
    ahead: dict[str, list[int]] = field(default_factory=dict)
    # The backend and ticket of each failure that is still to be confirmed or reduced.
    unfinished: list[tuple[str, str, int, str]] = field(default_factory=list)
    stopped: str = ""  # why it ended early, if it did
    # Against `--baseline`: rows of `op`, `backend`, `dtype` and `why`. Only the first list fails a run.
    no_longer_judged: list[dict[str, str]] = field(default_factory=list)
    not_reached: list[dict[str, str]] = field(default_factory=list)
    merged: list[str] = field(default_factory=list)  # the folders that `difftest merge` made it from

    def ranked(self) -> list[Finding]:
        return sorted(self.findings.values(), key=Finding.rank)

    @property
    def new(self) -> list[Finding]:
        return [finding for finding in self.ranked() if not finding.known]

    def counts(self, backend: str | None = None) -> Counter[str]:
        total: Counter[str] = Counter()
        for (_, name), tally in self.tallies.items():
            if backend in (None, name):
                total.update(tally.counts)
        return total

    def silent_backends(self) -> list[str]:
        """Those on which nothing was judged, so that having no findings means nothing."""
        judged = {name for (_, name), tally in self.tallies.items() if tally.judged}
        return [backend.name for backend in self.backends if backend.name not in judged]


@dataclass(frozen=True, slots=True)
class Progress:
    summary: Summary
    share: float  # of the time or of the cases
    activity: str = ""


@dataclass(frozen=True, slots=True)
class Found:
    """A finding is new to this campaign, or has changed."""

    finding: Finding
    first: bool


@dataclass(frozen=True, slots=True)
class Merged:
    duplicate: Finding
    into: Finding


@dataclass(frozen=True, slots=True)
class Finished:
    summary: Summary


Event = Progress | Found | Merged | Finished
Listener = Callable[[Event], None]
