"""How a campaign's time is shared among its backends, and between single calls and programs."""

import math
from collections import Counter
from collections.abc import Mapping

from difftest.core.case import PROGRAMS
from difftest.core.finding import Finding
from difftest.core.ranks import Rank
from difftest.core.summary import Summary
from difftest.core.verdict import VALIDATION
from difftest.engine.campaign.tasks import Explore, ExploreInvalid, ExplorePrograms
from difftest.engine.sampling.schedule import Schedule
from difftest.engine.triage.tasks import Confirm, Reduce
from difftest.engine.workers.tasks import Task

# After this many rounds of its operators a backend finds little that is new, and its time counts for more.
_FRESH_LAPS = 8
# A slow backend's last batch, and reducing what it finds, take about this many batches' time.
_BATCHES_OF_WAITING = 2
# A backend stops exploring at most this long before the end: so many seconds, or this share of a longer campaign.
_LAST_SECONDS, _LAST_SHARE = 20, 0.05
_WORTH = {Rank.EVERYDAY: 1.0, Rank.GRADIENT_OR_DTYPE: 0.5, Rank.EDGE: 0.25, Rank.SLIGHT: 0.25, Rank.LOUD: 0.125}
_MOST_FAVOUR = 3.0  # what finds most gets at most this many times the time of what finds nothing


class Scheduler:
    """Accounts for the time that tasks take, and tells the campaign which backend to serve next."""

    def __init__(self, schedules: Mapping[str, Schedule], summary: Summary) -> None:
        """The findings in `summary` draw time to where they were made."""
        self._schedules, self._summary = schedules, summary
        self.running: list[Task] = []
        self.seconds: Counter[tuple[str, type[Task]]] = Counter()
        self.done: Counter[tuple[str, type[Task]]] = Counter()
        self._on_lost_checks: dict[str, float] = {}  # by backend, the seconds of confirming and reducing them

    def end(self, task: Task) -> None:
        self.running.remove(next(sent for sent in self.running if sent.number == task.number))
        self.seconds[task.backend, type(task)] += task.seconds  # type: ignore[assignment]
        self.done[task.backend, type(task)] += 1
        if isinstance(task, Confirm | Reduce) and task.lead.finding.kind == VALIDATION:
            self._on_lost_checks[task.backend] = self._on_lost_checks.get(task.backend, 0.0) + task.seconds

    def usual(self, backend: str, kind: type[Task]) -> float:
        """How long such a task takes."""
        guess = 0.5 if self._schedules[backend].traits.batch == 1 else 8.0
        return self.seconds[backend, kind] / self.done[backend, kind] if self.done[backend, kind] else guess

    def spent(self, backend: str, *kinds: type[Task]) -> float:
        """On these kinds of task, or on all. A task that is running counts for its usual time."""
        running = [((task.backend, type(task)), self.usual(task.backend, type(task))) for task in self.running]
        every = (*running, *self.seconds.items())
        return sum(seconds for (name, kind), seconds in every if name == backend and (kind in kinds or not kinds))

    def too_late(self, backend: str, left: float, whole: float, kind: type[Task] = Explore) -> bool:
        """Whether another batch would leave no time to confirm what it finds."""
        wanted = _BATCHES_OF_WAITING * self.usual(backend, kind)
        # A first batch also pays for starting up, so it says little, but a search without `cases` loses little by it.
        known = self.done[backend, kind] > (0 if self._schedules[backend].cases is None else 1)
        return known and left < min(wanted, max(_LAST_SECONDS, _LAST_SHARE * whole))

    def order(self) -> list[str]:
        """Backends share all their time, so that one with many failures to reduce does not crowd out the others."""

        def had(backend: str) -> float:
            # Programs never run out.
            staleness = 1.0 if self._schedules[backend].timed_programs else self._staleness(backend)
            return self.spent(backend) * staleness / self._favour(backend, Explore, ExplorePrograms)

        return sorted(self._schedules, key=lambda backend: (self._kept_for_the_end(backend), had(backend)))

    def searches(self, backend: str) -> list[type[Explore]]:
        """The ways to explore a backend, with the one whose turn it is first."""
        singles = self.spent(backend, Explore) * self._staleness(backend) / self._favour(backend, Explore)
        programs = self.spent(backend, ExplorePrograms) / self._favour(backend, ExplorePrograms)
        valid = [Explore, ExplorePrograms] if singles <= programs else [ExplorePrograms, Explore]
        if (invalid := self._schedules[backend].invalid_calls) is None:
            return valid
        spent = self.spent(backend, ExploreInvalid) + self._on_lost_checks.get(backend, 0.0)
        if spent + self.usual(backend, ExploreInvalid) <= invalid.share * self.spent(backend):
            return [ExploreInvalid, *valid]
        return valid if invalid.laps is None else [*valid, ExploreInvalid]

    def _staleness(self, backend: str) -> float:
        return math.sqrt(max(self._schedules[backend].laps / _FRESH_LAPS, 1))

    def _favour(self, backend: str, *kinds: type[Explore]) -> float:
        """Grows with the new findings of the latter half of the campaign so far, and with how much they matter."""
        since = self._summary.seconds / 2
        gain = sum(
            _consequence(finding)
            for finding in self._summary.findings.values()
            if finding.backend == backend and finding.standing.seconds_to_find >= since
            if (ExplorePrograms if finding.op == PROGRAMS else Explore) in kinds
        )
        return min(math.sqrt(1 + gain), _MOST_FAVOUR)

    def _kept_for_the_end(self, backend: str) -> bool:
        """A quick backend's last tasks give the other workers something to do while a slow one finishes."""
        usual, left = self.usual(backend, Explore), self._schedules[backend].batches_left
        slowest = max(
            (self.usual(name, Explore) for name in self._schedules if self._schedules[name].batches_left), default=0
        )
        return bool(self.spent(backend)) and usual < slowest and left * usual < _BATCHES_OF_WAITING * slowest


def _consequence(finding: Finding) -> float:
    """Only a finding whose triggers are learnt has been told apart from the others."""
    if finding.standing.known or finding.analysis.triggers is None or finding.kind == VALIDATION:
        return 0.0
    return _WORTH[finding.rank]
