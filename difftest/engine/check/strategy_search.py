"""The search of a user's strategy. Hypothesis draws and shrinks, so every input is one that the strategy can give."""

from collections.abc import Callable, Sequence
from typing import Any

import hypothesis
from hypothesis.strategies import SearchStrategy

from difftest.core import triggers
from difftest.core.finding import Finding
from difftest.core.fingerprint import Fingerprint
from difftest.core.summary import Summary
from difftest.core.text import amounts
from difftest.core.triggers import Features
from difftest.engine.campaign.tallies import Tallies
from difftest.engine.check import profile as profiles
from difftest.engine.check.exploration import ENDLESS, Narrator
from difftest.engine.check.profile import Profile
from difftest.engine.execution.trials import Failure, Trial
from difftest.engine.reduce.reducer import symptom
from difftest.engine.triage import investigation, known
from difftest.engine.triage.index import FindingIndex
from difftest.engine.workers.client import ExecutorClient

# Each cause costs a search of its own.
_MOST_CAUSES = 8


class _Wrong(AssertionError):
    """Tells Hypothesis that an example fails."""


class StrategySearch:
    """`Search` makes one for `inputs=` that is a strategy. Findings and tallies end up in `summary`."""

    def __init__(
        self,
        trial_of: Callable[[Any], Trial | None],
        client: Callable[[], ExecutorClient],
        summary: Summary,
        accepted: Sequence[Finding],
        profile: Profile,
        narrator: Narrator,
    ) -> None:
        """`trial_of` gives None for an example that is out of scope. `client` is not called before the first one."""
        self._trial_of, self._client, self._summary, self._accepted = trial_of, client, summary, accepted
        self._profile, self._narrator, self._tallies = profile, narrator, Tallies(summary)
        self._index: FindingIndex | None = None
        self._failures: list[Failure] = []  # of the cause that is being shrunk
        self._passes: list[Features] = []
        self._late = amounts.deadline(None)
        self.further: Callable[[Trial], list[Trial]] = lambda trial: []  # more trials of a call that has not failed

    def run(
        self, strategy: SearchStrategy[Any], cases: int | None, seconds: float | None, key: bytes, every_cause: bool
    ) -> str:
        """Searches, and says why it stopped."""
        self._late = amounts.deadline(seconds)
        for cause in range(_MOST_CAUSES):
            self._failures.clear()
            try:
                # A key for each cause, since Hypothesis drops an entry that passes, as the earlier causes then do.
                self._narrator.statistics += self._profile.examples(
                    strategy, cases or ENDLESS, self._try, key + b"%d" % cause
                )
            except (_Wrong, hypothesis.errors.Flaky):
                if not self._failures:
                    raise
            if not self._failures:
                return (
                    "its time was up" if self._late() else f"the strategy gave all {cases or 0:,} cases, or had no more"
                )
            self._findings().publish(self._finding())
            if not every_cause:
                return "at the first finding"
        return f"after {_MOST_CAUSES} findings"

    def _try(self, example: Any) -> None:
        if self._late() and not self._failures:
            profiles.end()
        try:
            trial = self._trial_of(example)
            failures = [] if trial is None else self._unexplained(trial)
            for other in self.further(trial) if trial and not failures else ():
                failures = failures or self._unexplained(other)
        except Exception as error:
            profiles.end(error)
        hypothesis.assume(trial is not None)
        if failures and not self._failures:
            self._narrator.found(investigation.draft(self._client().backend, failures[0]))
        self._failures += failures
        if failures:
            raise _Wrong

    def _unexplained(self, trial: Trial) -> list[Failure]:
        self._narrator.trying(trial)
        result = self._client().run(trial)
        self._tallies.count(self._client().backend, result)
        self._narrator.count(result)
        self._passes += result.passes
        return [failure for failure in result.failures if not self._explained(failure)]

    def _findings(self) -> FindingIndex:
        """Made late, since the first example may be what names the device."""
        if self._index is None:
            self._summary.settings["device"] = self._client().description.setup["device"]
            self._index = FindingIndex(self._summary, self._accepted, lambda event: None)
        return self._index

    def _explained(self, failure: Failure) -> bool:
        client, index = self._client(), self._findings()
        fingerprint = Fingerprint(client.backend, index.device, failure.stem, symptom(failure))
        while (found := index.explaining(fingerprint, failure.features)) and index.needs_replay(found, client.backend):
            replays: dict[str, known.Replay] = {}
            known.replay(client, [found], replays)
            index.replayed(found, client.backend, replays[found.id].status is known.Status.STANDS)
        if found:
            index.hit(found)
        return found is not None

    def _finding(self) -> Finding:
        """The last failure is the smallest. The triggers are what sets the failures apart from the passes."""
        client, smallest = self._client(), self._failures[-1]
        lead = investigation.confirm(
            client, investigation.Lead(investigation.draft(client.backend, smallest), smallest)
        )
        alike = [failure.features for failure in self._failures if symptom(failure).same_way(symptom(smallest))]
        learnt = triggers.learn(alike, reversed(self._passes))
        return lead.finding.with_analysis(reduced=self._profile.does(hypothesis.Phase.shrink), triggers=learnt)
