"""What a campaign has come to so far, and the events through which it says so."""

import enum
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from difftest.core.finding import Finding

# Reports store notes as text, so those that code looks for are named here.
HANDED_TO_ATEN = "handed to ATen"
INTERPRETED = "its Triton kernels were interpreted on the CPU; this was not seen on a GPU"
COULD_NOT_JUDGE = "difftest could not judge it"
WHOLE = "code generation"  # the stage after the last at which a build can stop


class WorkerNote(enum.StrEnum):
    """Keys of `Tally.notes` for checks that a worker's death got in the way of. Reports store the values."""

    LEAKED = "memory grew from call to call until the worker had to be replaced, which looks like a leak"
    DIED_ONCE = "a worker died outside the backend's call, but not in a second try; a write out of bounds can do that"
    NOT_RUN = "undecided: not run, since its operator kept hanging"


class Rewrite(NamedTuple):
    """One thing that a backend may do to a graph, such as a pattern or a lowering. Reports store both fields."""

    kind: str
    name: str


@dataclass
class Tally:
    """The checks of one operator on one backend, added up."""

    signatures: int = 0
    judged_signatures: int = 0
    dynamic_builds: int = 0
    counts: Counter[str] = field(default_factory=Counter)  # checks, by status
    exercised: set[tuple[str, str]] = field(default_factory=set)
    notes: Counter[str] = field(default_factory=Counter)
    excused: float = 0.0  # the sum of `Verdict.excused` over the checks that passed
    stages: Counter[str] = field(default_factory=Counter)  # judged programs, by the last stage that they went through

    @property
    def judged(self) -> int:
        return self.counts["pass"] + self.counts["fail"]


def excused_share(tallies: Collection[Tally]) -> float:
    """The share of its elements that a passed check left unjudged, on average."""
    return sum(tally.excused for tally in tallies) / max(sum(tally.counts["pass"] for tally in tallies), 1)


@dataclass
class BackendInfo:
    """What a report says about a backend."""

    name: str
    ops: list[str]
    description: str  # with the user's settings
    not_tested: list[str]  # oracles that do not apply
    notes: list[str] = field(default_factory=list)


@dataclass
class Exposed:
    """A finding that a recorded model's own calls could meet. Reports store every field."""

    id: str
    standing: str
    what: str
    models: list[str]
    calls: int  # how many of the recorded calls fit it
    call: str  # the commonest of those
    needs: list[str]  # its conditions on what a record does not hold, such as values


@dataclass
class Summary:
    """The state of a campaign. The campaign updates it, reports show it, and resuming starts from it."""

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
    # How many case keys each backend has handed out, which is where a resumed campaign carries on.
    cursors: dict[str, int] = field(default_factory=dict)
    program_cursors: dict[str, int] = field(default_factory=dict)  # the same, for a timed campaign's programs
    # Positions beyond each cursor that have been counted, since batches end out of order or are cut short.
    ahead: dict[str, list[int]] = field(default_factory=dict)
    # The backend and case key of each failure that is still to be confirmed or reduced.
    unfinished: list[tuple[str, str, int, str]] = field(default_factory=list)
    stopped: str = ""  # why it ended early, if it did
    # Against `--baseline`: rows of `op`, `backend`, `dtype` and `why`. Only the first list fails a run.
    no_longer_judged: list[dict[str, str]] = field(default_factory=list)
    not_reached: list[dict[str, str]] = field(default_factory=list)
    merged: list[str] = field(default_factory=list)  # the folders that `difftest merge` made it from
    # For each backend that can tell, how many judged cases reached each of its rewrites.
    rewrites: dict[str, Counter[Rewrite]] = field(default_factory=dict)
    # For each backend that was given invalid calls on purpose, how many it "refused" and "accepted".
    validation: dict[str, Counter[str]] = field(default_factory=dict)
    validation_cursors: dict[str, int] = field(default_factory=dict)
    exposed: list[Exposed] | None = None  # None unless the campaign was on the user's own corpus, or on named models

    def ranked(self) -> list[Finding]:
        return sorted(self.findings.values(), key=Finding.order)

    @property
    def new(self) -> list[Finding]:
        return [finding for finding in self.ranked() if not finding.standing.known]

    def counts(self, backend: str | None = None) -> Counter[str]:
        total: Counter[str] = Counter()
        for (_, name), tally in self.tallies.items():
            if backend in (None, name):
                total.update(tally.counts)
        return total

    def silent_backends(self) -> list[str]:
        """The backends on which nothing was judged, so that having no findings means nothing."""
        judged = {name for (_, name), tally in self.tallies.items() if tally.judged}
        return [backend.name for backend in self.backends if backend.name not in judged]


@dataclass(frozen=True, slots=True)
class Progress:
    """Sent several times a second while a campaign runs."""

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
    """Two findings proved to have one cause."""

    duplicate: Finding
    into: Finding


@dataclass(frozen=True, slots=True)
class Finished:
    """The last event of a campaign, even of one that stopped early."""

    summary: Summary


Event = Progress | Found | Merged | Finished
Listener = Callable[[Event], None]
