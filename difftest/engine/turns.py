"""Whose turn it is: how a campaign's time is shared among its backends."""

import math
from collections import Counter
from collections.abc import Mapping

from difftest.engine.schedule import Schedule
from difftest.engine.tasks import Explore, Task

# After this many rounds of its operators a backend finds little that is new, and its time counts for more.
_FRESH_LAPS = 8
# A slow backend's last batch, and reducing what it finds, take about this many batches' time.
_BATCHES_OF_WAITING = 2
# A backend gives up no more than this for that: so many seconds, or this share of a longer campaign.
_LAST_SECONDS, _LAST_SHARE = 20, 0.05


class Turns:
    def __init__(self, schedules: Mapping[str, Schedule]) -> None:
        self._schedules = schedules
        self.running: list[Task] = []
        self.seconds: Counter[tuple[str, type[Task]]] = Counter()
        self.done: Counter[tuple[str, type[Task]]] = Counter()

    def end(self, task: Task) -> None:
        self.running.remove(next(one for one in self.running if one.number == task.number))
        self.seconds[task.backend, type(task)] += task.seconds  # type: ignore[assignment]
        self.done[task.backend, type(task)] += 1

    def usual(self, backend: str, kind: type[Task]) -> float:
        """How long such a task takes."""
        guess = 0.5 if self._schedules[backend].traits.batch == 1 else 8.0
        return self.seconds[backend, kind] / self.done[backend, kind] if self.done[backend, kind] else guess

    def spent(self, backend: str) -> float:
        running = sum(self.usual(backend, type(task)) for task in self.running if task.backend == backend)
        return running + sum(seconds for (name, _), seconds in self.seconds.items() if name == backend)

    def too_late(self, backend: str, left: float, whole: float) -> bool:
        """Whether another batch would leave no time to confirm what it finds."""
        wanted = _BATCHES_OF_WAITING * self.usual(backend, Explore)
        return self.done[backend, Explore] > 1 and left < min(wanted, max(_LAST_SECONDS, _LAST_SHARE * whole))

    def order(self) -> list[str]:
        """Backends get equal time, so that one with many failures to reduce does not crowd out the others."""

        def had(backend: str) -> float:
            return self.spent(backend) * math.sqrt(max(self._schedules[backend].laps / _FRESH_LAPS, 1))

        return sorted(self._schedules, key=lambda backend: (self._kept_for_the_end(backend), had(backend)))

    def _kept_for_the_end(self, backend: str) -> bool:
        """A quick backend's last tasks give the other workers something to do while a slow one finishes."""
        usual, left = self.usual(backend, Explore), self._schedules[backend].batches_left
        slowest = max(
            (self.usual(name, Explore) for name, one in self._schedules.items() if one.batches_left), default=0
        )
        return bool(self.spent(backend)) and usual < slowest and left * usual < _BATCHES_OF_WAITING * slowest
