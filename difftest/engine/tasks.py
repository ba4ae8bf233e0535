"""The pieces of work that a campaign hands to its workers."""

import contextlib
import itertools
import math
import time
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field

from difftest.core.errors import UsageError
from difftest.core.finding import Finding
from difftest.core.triggers import Trigger
from difftest.engine import investigation
from difftest.engine.bench import Bench
from difftest.engine.investigation import Lead
from difftest.engine.sandbox import InProcess, OutOfTime, Sandbox
from difftest.engine.tickets import Ticket
from difftest.engine.trials import Failure, Result, Trial


@dataclass
class Task:
    backend: str
    number: int = field(default_factory=itertools.count().__next__, kw_only=True)
    # Filled in as it is handed out and carried out.
    seconds_left: float = field(default=math.inf, kw_only=True)
    seconds: float = field(default=0.0, kw_only=True)
    problem: str = field(default="", kw_only=True)
    cut_short: bool = field(default=False, kw_only=True)
    lost: bool = field(default=False, kw_only=True)  # its worker went away

    def perform(self, bench: Bench) -> None:
        raise NotImplementedError


@dataclass
class Explore(Task):
    items: Sequence[Ticket | Trial]
    stale: dict[str, list[tuple[Trigger, ...]]] = field(default_factory=dict)
    stop_at_failure: bool = False
    results: dict[int, Result] = field(default_factory=dict)

    def perform(self, bench: Bench) -> None:
        bench.ask("avoid", self.stale)
        with contextlib.closing(bench.examine(self.items)) as results:
            for index, result in results:
                self.results[index] = result
                if result.failures and self.stop_at_failure:
                    return


@dataclass
class ReplayKnown(Explore):
    known: Sequence[str] = ()  # the id behind each item

    def perform(self, bench: Bench) -> None:
        # Batching changes fusion, so only a pass alone says "fixed".
        for index, result in dict(bench.examine(self.items)).items():
            trial = self.items[index]
            assert isinstance(trial, Trial)
            self.results[index] = result if result.failures else bench.one(trial)


@dataclass
class Revisit(Explore):
    """Tickets that an earlier run counted, but whose failures it did not see to the end."""


@dataclass
class Isolate(Task):
    lead: Lead
    failure: Failure | None = None

    def perform(self, bench: Bench) -> None:
        self.failure = investigation.isolate(bench, self.lead.failure)


@dataclass
class Confirm(Task):
    lead: Lead

    def perform(self, bench: Bench) -> None:
        self.lead = investigation.confirm(bench, self.lead)


@dataclass
class Reduce(Task):
    lead: Lead
    finding: Finding | None = None

    def perform(self, bench: Bench) -> None:
        self.finding = investigation.reduce(bench, self.lead, isolated=True)


class Worker:
    """Carries out tasks through one sandbox."""

    def __init__(self, host: Sandbox | InProcess) -> None:
        self.host = host
        self._benches: dict[str, Bench] = {}

    def bench(self, backend: str) -> Bench:
        return self._benches.setdefault(backend, Bench(self.host, backend))

    def perform(self, task: Task) -> Task:
        bench, start = self.bench(task.backend), time.monotonic()
        bench.deadline = start + task.seconds_left
        try:
            task.perform(bench)
        except OutOfTime:
            task.cut_short = True
        except UsageError:
            raise
        except Exception:
            if not self.host.protects:
                raise
            task.problem = traceback.format_exc()
        task.seconds = time.monotonic() - start
        return task
