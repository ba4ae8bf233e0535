"""The search of one operator or kernel, for `check` and for a test of the suite."""

import random
import time
from collections.abc import Sequence

import hypothesis
from hypothesis import Phase, Verbosity

from difftest.backends import Backend
from difftest.core.finding import Finding
from difftest.core.runtime import audience
from difftest.core.summary import Event, Found, Summary
from difftest.core.text import amounts
from difftest.core.text.printable import printable_line
from difftest.engine.campaign.loop import Campaign
from difftest.engine.check import profile as profiles
from difftest.engine.check.past_failures import PastFailures
from difftest.engine.check.planner import Planner
from difftest.engine.check.profile import Profile
from difftest.engine.check.summary import CheckSummary
from difftest.engine.execution.trials import Result, Trial, calls_of
from difftest.engine.sampling import invalid_calls
from difftest.engine.sampling.schedule import Schedule
from difftest.engine.workers.pools import Inline
from difftest.engine.workers.tasks import Worker
from difftest.report import findings
from difftest.strategies.generators import Drawn

# Signatures of a planned search by default: a few seconds' worth for a kernel that is as fast as eager.
PLANNED_CASES = 240
ENDLESS = 10**9  # examples, where only the time ends a search
# How many valid calls are each made invalid in every way, for a kernel and for a backend that builds.
_INVALID_LAPS, _BUILT_INVALID_LAPS = 16, 4
_SECONDS_BETWEEN_REPORTS = 10.0
_NOT_SHRUNK = "the profile has no shrink phase"


class Narrator:
    """Keeps the summary of a search up to date, and tells the audience of progress and findings."""

    def __init__(self, subject: str, profile: Profile) -> None:
        self.summary, self.statistics = CheckSummary(subject, profile.seed), ""
        self._verbosity = profile.settings.verbosity
        self._started = self._spoke = time.monotonic()

    def trying(self, trial: Trial) -> None:
        if self._verbosity >= Verbosity.verbose:
            self._say(f"trying {calls_of([trial])[0]}")

    def count(self, result: Result) -> None:
        for label in self.summary._add(result):
            if hypothesis.currently_in_test_context():
                hypothesis.event(label)
        if time.monotonic() > self._spoke + _SECONDS_BETWEEN_REPORTS:
            judged = f"{self.summary.judged:,} calls of {self.summary.signatures:,} signatures judged"
            self._say(f"{self.summary.subject}: {judged} in {time.monotonic() - self._started:.0f} s")

    def found(self, finding: Finding) -> None:
        """Shows a finding before it is reduced, which can take a minute."""
        case, message = finding.observed.case, finding.observed.verdict.message
        call = f" in {findings.signature_text(case.at(-1))}" if case else ""
        self._say(f"found a failure ({finding.kind}), and is reducing it: {message}{call}")

    def finish(self, why: str) -> CheckSummary:
        self.summary.stopped, self.summary.seconds = why, time.monotonic() - self._started
        audience.current().conclude(repr(self.summary), self.statistics)
        return self.summary

    def _say(self, line: str) -> None:
        self._spoke = time.monotonic()
        if self._verbosity > Verbosity.quiet:
            audience.current().say(printable_line(f"difftest: {line}"))


class Exploration:
    """Runs trials on a worker, and has a campaign confirm, reduce and sort whatever fails.

    Findings and tallies end up in `summary`. Unless `every_cause` is set, the first new finding ends it.
    """

    def __init__(
        self,
        worker: Worker,
        backend: Backend,
        op: str,
        summary: Summary,
        known: Sequence[Finding],
        profile: Profile,
        narrator: Narrator,
        key: bytes,
        every_cause: bool,
    ) -> None:
        """`key` is that of its failures in the example database."""
        self._client, self._name, self._op = worker.client(backend.name), backend.name, op
        self._summary, self._profile, self._narrator = summary, profile, narrator
        self._past, self._every_cause = PastFailures(profile, key), every_cause
        self._schedule = Schedule([op], backend.traits, profile.seed, cases=0)
        self._campaign = Campaign(summary, {backend.name: self._schedule}, Inline(worker), [self._hear], known)
        self._campaign.stop_at_first, self._campaign.on_result = not every_cause, narrator.count
        self._why = ""

    @property
    def over(self) -> bool:
        found = bool(self._summary.new) and not self._every_cause
        return found or bool(self._summary.stopped) or self._op in self._schedule.closed

    def take(self, result: Result) -> None:
        """Counts a result, and sees its failures through."""
        self._campaign.count(self._name, result)
        if result.failures:
            self._campaign.admit(self._name, result.failures)
            self._campaign.run()

    def replay_past_failures(self) -> None:
        for entry, trial in self._past.trials(self._client, self._op):
            if self.over:
                return
            self._narrator.trying(trial)
            self.take(self._client.run(trial))
            self._past.forget(entry)  # `finish` saves it again if it is still a finding

    def counted(self, cases: int | None, seconds: float | None) -> None:
        """Draws the cases that a campaign with this seed would, which a backend that builds takes in batches."""
        if self._may_draw():
            self._schedule.cases = cases
            self._campaign.allow(seconds)
            self._campaign.run()
            if self._op in self._schedule.closed:
                self._why = "no new signature could be drawn"
            else:
                done = cases is not None and self._schedule.cursor >= cases
                self._why = f"all {cases:,} cases were run" if done else "its time was up"

    def planned(
        self,
        cases: int | None,
        seconds: float | None,
        examples: Sequence[Drawn] = (),
        gradients: float | None = None,
        modes: Sequence[str] = (),
    ) -> None:
        """Runs one case of a `Planner` for each seed that Hypothesis draws."""
        planner, late = Planner(self._client, self._op, examples, gradients, modes), amounts.deadline(seconds)
        spare = cases or 0  # a refused call costs little, so up to this many do not count

        def step(seed: int) -> None:
            nonlocal spare
            try:
                refused = self._step(planner, random.Random(f"{self._profile.seed} {self._op} {seed}"))
            except Exception as error:
                profiles.end(error)
            if late():
                self._why = "its time was up"
            if self._why or self.over:
                profiles.end()
            spare -= refused
            hypothesis.assume(not refused or spare < 0)

        if self._may_draw():
            self._narrator.statistics += self._profile.seeds(cases or ENDLESS, step)
            if cases is not None:  # a search for a time may also end at its first finding
                self._why = self._why or f"all {cases:,} cases were run"

    def invalid(self) -> None:
        """Ends a search with calls that eager refuses. Wrong values come first, so none are tried after a finding."""
        found = self._summary.new and not self._every_cause
        if found or self._summary.stopped or not self._profile.does(Phase.generate):
            return
        laps = _INVALID_LAPS if self._schedule.traits.batch == 1 else _BUILT_INVALID_LAPS
        self._schedule.cases = 0
        self._schedule.invalid_calls = invalid_calls.InvalidSchedule(
            [*filter(invalid_calls.suits, [self._op])], 1, laps
        )
        self._campaign.allow(None)
        self._campaign.run()
        self._narrator.summary.validation.update(self._summary.validation.get(self._name, {"refused": 0}))

    def _step(self, planner: Planner, rng: random.Random) -> bool:
        """Runs the next case, and says whether it was refused."""
        if (trial := planner.trial(rng)) is None:
            self._why = "no new signature could be drawn"
            return False
        self._narrator.trying(trial)
        result = self._client.run(trial, quick=True)
        planner.note(trial, result)
        self.take(result)
        return result.refused

    def _may_draw(self) -> bool:
        if not self._profile.does(Phase.generate):
            self._why = "the profile has no generate phase"
        return not (self._why or self.over)

    def finish(self) -> str:
        """Saves the new findings for the next run, and says why the search ended."""
        for finding in self._summary.new:
            self._past.save(finding)
        if self._summary.stopped == _NOT_SHRUNK:
            self._summary.stopped = ""
        if self._summary.new and not self._every_cause:
            return "at the first finding"
        return self._summary.stopped or "; ".join(self._summary.left_out) or self._why

    def _hear(self, event: Event) -> None:
        if isinstance(event, Found) and event.first and not event.finding.standing.known:
            if not (self._profile.does(Phase.shrink) or self._every_cause):
                self._campaign.stop(_NOT_SHRUNK)
            elif event.finding.analysis.confirmed:
                self._narrator.found(event.finding)
