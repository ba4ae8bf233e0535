"""The tasks that triage hands to workers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from difftest.core.finding import Finding
from difftest.engine.execution.trials import Failure
from difftest.engine.triage import investigation, known
from difftest.engine.triage.investigation import Lead
from difftest.engine.workers.client import ExecutorClient
from difftest.engine.workers.tasks import Task


@dataclass
class ReplayKnown(Task):
    """Runs known findings' own cases, to learn which still hold."""

    findings: Sequence[Finding]
    # Whether their failures count as the campaign's own, or only tell if they explain another failure.
    counted: bool = False
    replays: dict[str, known.Replay] = field(default_factory=dict)

    def perform(self, client: ExecutorClient) -> None:
        known.replay(client, self.findings, self.replays)


@dataclass
class Isolate(Task):
    """Cuts a failing program down to the calls that matter."""

    lead: Lead
    failure: Failure | None = None

    def perform(self, client: ExecutorClient) -> None:
        self.failure = investigation.isolate(client, self.lead.failure)


@dataclass
class Confirm(Task):
    """Runs a failure alone, and writes its first reproducer."""

    lead: Lead

    def perform(self, client: ExecutorClient) -> None:
        self.lead = investigation.confirm(client, self.lead)


@dataclass
class Reduce(Task):
    """Reduces a confirmed failure, learns its triggers and places the blame."""

    lead: Lead
    finding: Finding | None = None

    def perform(self, client: ExecutorClient) -> None:
        self.finding = investigation.reduce(client, self.lead, isolated=True)
