"""The tasks that search for failures."""

import contextlib
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from difftest.core.summary import WHOLE, Rewrite
from difftest.core.triggers import Trigger
from difftest.core.verdict import LOUD
from difftest.engine.execution.trials import Failure, Result
from difftest.engine.sampling.sampler import CaseKey
from difftest.engine.triage import programs
from difftest.engine.workers.client import ExecutorClient
from difftest.engine.workers.executor import Executor
from difftest.engine.workers.sandbox import Died
from difftest.engine.workers.tasks import Task

_log = logging.getLogger(__name__)


@dataclass
class Explore(Task):
    """Runs a batch of new cases. `stale` holds the triggers of the findings so far, which drawing avoids."""

    items: Sequence[CaseKey]
    stale: dict[str, list[tuple[Trigger, ...]]] = field(default_factory=dict)
    stop_at_failure: bool = False
    lists_rewrites: bool = False
    results: dict[int, Result] = field(default_factory=dict)
    rewrites: set[Rewrite] = field(default_factory=set)  # all that the backend has, reached or not
    stopped: bool = False  # at a failure

    def rest(self) -> list[CaseKey]:
        """The case keys that it did not come to."""
        unfinished = self.cut_short or self.stopped
        return [key for index, key in enumerate(self.items) if unfinished and index not in self.results]

    def ended(self) -> list[CaseKey]:
        """The case keys that need not be run again."""
        rest = set(self.rest())
        return [key for key in self.items if key not in rest]

    def failures(self) -> list[Failure]:
        """Every failure, in the order of the items, with the case key that it was drawn for."""
        found = []
        for index, result in sorted(self.results.items()):
            case_key = self.items[index].stored
            found += [replace(failure, case_key=case_key) for failure in result.failures]
        return found

    def perform(self, client: ExecutorClient) -> None:
        client.call(Executor.avoid, self.stale)
        with contextlib.closing(client.examine(self.items)) as results:
            for index, result in results:
                self.results[index] = result
                if result.failures and self.stop_at_failure:
                    self.stopped = True
                    return
        self._list_rewrites(client)

    def _list_rewrites(self, client: ExecutorClient) -> None:
        if self.lists_rewrites and any(result.reached for result in self.results.values()):
            self.rewrites = client.call(Executor.rewrites)


@dataclass
class ExplorePrograms(Explore):
    """Runs each program up to its stage, and builds whole those that have none or that fail there.

    Only a program's last result counts, so a failure that a whole build does not repeat is none. A failure that one of
    the `candidates` explains needs no such build.
    """

    candidates: programs.Candidates = ()
    settled: Sequence[CaseKey] = ()  # the items, as they were drawn
    stages: dict[int, str] = field(default_factory=dict)  # where each result is from, if the backend has stages

    def perform(self, client: ExecutorClient) -> None:
        client.call(Executor.avoid, self.stale)
        self.settled, names = client.settled(self.items), client.description.stages
        together = [index for index, key in enumerate(self.settled) if key.stage is None]
        apart = []  # these would break a build that they shared
        for stage, name in enumerate(names):
            for index, result in self._up_to(client, stage, name):
                new = self._unexplained(client, result)
                if any(failure.verdict.kind in LOUD for failure in new) or result.counts["unsupported"]:
                    apart.append(index)
                elif new or not result.failures:
                    together.append(index)
                else:
                    self.results[index], self.stages[index] = result, name
        for group in (*([index] for index in apart), together):
            for place, result in client.examine([replace(self.settled[index], stage=None) for index in group]):
                self.results[group[place]] = result
                if names:
                    self.stages[group[place]] = WHOLE
        for index in filter(self.results.__contains__, together):
            self._unexplained(client, self.results[index])
        self._list_rewrites(client)
        self.candidates = ()  # they need not travel back

    def _up_to(self, client: ExecutorClient, stage: int, name: str) -> list[tuple[int, Result]]:
        """Keeps the results that are final as they come, since time may run out, and gives the others."""
        indices, others = [index for index, key in enumerate(self.settled) if key.stage == stage], []
        with client.stopping_at(stage):
            for place, result in client.examine([self.settled[index] for index in indices]):
                further = result.deferred or self.settled[indices[place]].promoted
                if result.failures or further or result.counts["unsupported"]:
                    others.append((indices[place], result))
                else:
                    self.results[indices[place]], self.stages[indices[place]] = result, name
        return others

    def _unexplained(self, client: ExecutorClient, result: Result) -> list[Failure]:
        """Gives the result's failures their sites, and returns those that no finding explains."""
        result.failures = [programs.located(client, self.candidates, failure) for failure in result.failures]
        return [failure for failure in result.failures if not programs.explaining(self.candidates, failure)]


@dataclass
class ExploreInvalid(Explore):
    """Runs calls that eager refuses, but few for the checks that findings already say are lost."""

    firsts: Sequence[CaseKey] = ()  # each stands for an operator's keys of one lap, which become the items
    lost_checks: dict[str, Collection[str]] = field(default_factory=dict)
    deaths: list[str] = field(default_factory=list)  # the operators on one of whose invalid calls eager died

    def perform(self, client: ExecutorClient) -> None:
        self.items = []
        for first in self.firsts:
            try:
                self.items += client.call(Executor.invalid_keys, first, self.lost_checks)
            except Died as death:
                _log.info("eager died on an invalid call of %s: %s", first.op, death)
                self.deaths.append(first.op)
        super().perform(client)


@dataclass
class Revisit(Explore):
    """Runs again the cases that an earlier run counted, but whose failures it did not see to the end."""
