"""The loop under the command line, `check` and the pytest suite: hand out tasks, and take in what they found."""

import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from difftest.core.finding import Finding
from difftest.core.summary import Event, Finished, Listener, Progress, Summary
from difftest.engine.pools import Pool, PoolGone
from difftest.engine.register import Register
from difftest.engine.schedule import Schedule
from difftest.engine.tallies import Tallies
from difftest.engine.tasks import Confirm, Explore, Isolate, Reduce, ReplayKnown, Revisit, Task
from difftest.engine.tickets import Ticket
from difftest.engine.triage import Triage
from difftest.engine.trials import Failure, Trial
from difftest.engine.turns import Turns
from difftest.strategies.generators import Drawn

# However much there is to reduce, exploring keeps this share of the time.
EXPLORING_SHARE = 0.35
_MOST_HANGS = 4  # each costs a whole timeout
_MOST_PROBLEMS = 20
_MOST_TO_ISOLATE = 6
_SECONDS_A_REPLAY = 3.0  # several times what one takes
_MOST_LOSSES = 20  # in a row, beyond one for each task that is out; a task may be what kills its workers
_TICK = 0.25
_HARDWARE = ("device", "gpu", "vector_width")


class Campaign:
    def __init__(
        self,
        summary: Summary,
        schedules: Mapping[str, Schedule],
        pool: Pool,
        listeners: Sequence[Listener] = (),
        known: Sequence[Finding] = (),
        seconds: float | None = None,
    ) -> None:
        self.summary, self._schedules, self._pool, self._listeners = summary, schedules, pool, listeners
        self._register = Register(summary, known, self._emit)
        self._triage = Triage(self._register)
        self._known = {finding.id: finding for finding in known}
        self._seconds = math.inf if seconds is None else seconds
        self._started = time.monotonic() - summary.seconds
        self._queue: list[Task] = []
        self._turns = Turns(schedules)
        self._tallies = Tallies(summary)
        self._hangs: Counter[tuple[str, str]] = Counter()
        self._losses = 0  # of workers, since a task last came back
        self._unwritten: list[tuple[str, str, int, str]] = []
        self._revisits = dict.fromkeys(summary.unfinished)
        for backend in schedules:
            if tickets := [Ticket(*row[1:]) for row in self._revisits if row[0] == backend]:
                self._queue.append(Revisit(backend, tickets))
        # `check` wants one finding, soon, and has its findings reduced even when its time is up.
        self.stop_at_first = False

    def admit(self, backend: str, failures: Sequence[Failure]) -> None:
        """Failures that were found before the campaign began."""
        for failure in failures:
            self._triage.admit(backend, failure)

    def replay_known(self, always: bool = True) -> None:
        """Known cases go first, which tells which have been fixed. Unless `always`, not where they would crowd out
        the search."""
        for backend, schedule in self._schedules.items():
            ops = set(schedule.ops)
            mine = [one for one in self._known.values() if one.backend == backend and one.case and ops >= {*one.ops}]
            mine = [one for one in mine if (schedule.singles if len(one.ops) == 1 else schedule.programs)]
            mine = sorted(mine, key=lambda one: one.kind)[schedule.shard[0] :: schedule.shard[1]]
            mine = [one for one in mine if one.id not in (*self.summary.findings, *self.summary.fixed)]
            if not always and len(mine) * _SECONDS_A_REPLAY > self._left():
                self.summary.left_out.append(f"replaying the known findings on {backend}, for lack of time")
                continue
            size = max(schedule.traits.batch, 24)
            for group in (mine[start : start + size] for start in range(0, len(mine), size)):
                trials = [
                    Trial.of(Drawn(one.op, one.case), [one.sample], warmed=bool(one.setup.get("warmed")))
                    for one in group
                    if one.case
                ]
                self._queue.append(ReplayKnown(backend, trials, known=[one.id for one in group]))

    def stop(self, why: str) -> None:
        """Safe to call from a signal handler."""
        self.summary.stopped = why

    def run(self) -> Summary:
        try:
            self._progress()
            while not self.summary.stopped:
                while self._pool.idle and self._left() > 0 and (task := self._next()):
                    task.seconds_left = (
                        math.inf if self.stop_at_first and not isinstance(task, Explore) else self._left()
                    )
                    self._turns.running.append(task)
                    self._pool.submit(task)
                if not self._turns.running or self._left() < -5:
                    break
                for task in self._pool.collect(_TICK):
                    self._take(task)
                self._progress()
        except PoolGone as error:
            self.stop(str(error))
        except OSError as error:
            self.stop(f"could not write: {error.strerror or error}")
            self._unwritten = self.summary.unfinished
        finally:
            self._pool.close()
        self._finish()
        return self.summary

    def _finish(self) -> None:
        self._left()
        self._note_unfinished()
        try:
            if not self.summary.stopped.startswith("could not write"):  # a full disk makes compilers fail too
                self._triage.close()
        except OSError as error:
            self.stop(f"could not write: {error.strerror or error}")
        self._emit(Finished(self.summary))

    def _left(self) -> float:
        self.summary.seconds = time.monotonic() - self._started
        return math.inf if self.stop_at_first and self._triage.backlog else self._seconds - self.summary.seconds

    def _next(self) -> Task | None:
        return next(filter(None, map(self._next_on, self._turns.order())), None)

    def _next_on(self, backend: str) -> Task | None:
        triage = self._triage
        if self.stop_at_first and (triage.backlog or self.summary.new):
            done = self.summary.new and not any(one.confirmed and one.triggers is None for one in self.summary.new)
            return None if done else triage.next_task(backend, reduce=True)
        exploring = any(type(task) is Explore and task.backend == backend for task in self._turns.running)
        starved = not exploring and self._turns.seconds[backend, Explore] < EXPLORING_SHARE * self._turns.spent(backend)
        # A failure found now would have to wait behind these, and be reported unreduced.
        workers = (len(self._turns.running) + self._pool.idle) / len(self._schedules)
        behind = triage.backlog.count(backend) * self._turns.usual(backend, Reduce) > self._left() * workers
        first = triage.next_task(backend, reduce=behind or not starved)
        return first or self._explore(backend) or triage.next_task(backend, reduce=True)

    def _explore(self, backend: str) -> Task | None:
        for index, task in enumerate(self._queue):
            if task.backend == backend:
                return self._queue.pop(index)
        late = self._turns.too_late(backend, self._left(), self._seconds)
        # A program's failure says nothing until it is cut down, so none are drawn that would only wait for that.
        waiting = self._triage.isolating(backend)
        room = waiting < _MOST_TO_ISOLATE and (waiting + 2) * self._turns.usual(backend, Isolate) < self._left() / 2
        if late or not (tickets := self._schedules[backend].take(room)):
            return None
        return Explore(backend, tickets, self._register.stale(backend), self.stop_at_first)

    def _take(self, task: Task) -> None:
        self._turns.end(task)
        self._left()
        if task.problem:
            self.summary.problems.append(task.problem)
            if len(self.summary.problems) >= _MOST_PROBLEMS:
                self.stop("difftest itself failed again and again")
        self._losses = self._losses + 1 if task.lost else 0
        if self._losses > _MOST_LOSSES + len(self._turns.running):
            self.stop("workers were lost again and again")
        if isinstance(task, Confirm | Isolate | Reduce):
            self._triage.take(task)
        elif task.lost:
            task.lost = False
            self._queue.append(task)
        elif isinstance(task, ReplayKnown):
            self._take_known(task)
        elif isinstance(task, Revisit):
            self._take_revisit(task)
        elif isinstance(task, Explore):
            self._take_results(task)

    def _take_known(self, task: ReplayKnown) -> None:
        for index, result in task.results.items():
            known = self._register.find(task.known[index])
            if not result.failures:
                # A pass on other hardware says nothing of the hardware that it was seen on.
                here = all(known.environment.get(key) == self.summary.environment.get(key) for key in _HARDWARE)
                if result.counts["pass"] and here and known.id not in self.summary.findings and not known.flaky:
                    self.summary.fixed.append(known.id)
            elif known.setup.get("warmed") or known.resembles(task.backend, known.stem, result.failures[0].verdict):
                self._register.hit(known)
            else:
                self._triage.admit(task.backend, result.failures[0])

    def _take_revisit(self, task: Revisit) -> None:
        for index, item in enumerate(task.items):
            assert isinstance(item, Ticket)
            if index in task.results or not task.cut_short:
                del self._revisits[task.backend, item.op, item.index, item.mode]
            for failure in task.results[index].failures if index in task.results else ():
                self._triage.admit(task.backend, _from(item, failure), again=True)

    def _take_results(self, task: Explore) -> None:
        schedule = self._schedules[task.backend]
        ended = [
            item
            for index, item in enumerate(task.items)
            if isinstance(item, Ticket) and (index in task.results or not task.cut_short)
        ]
        self.summary.cursors[task.backend], self.summary.ahead[task.backend] = schedule.settle(ended)
        failures = []
        for index, item in enumerate(task.items):
            if (result := task.results.get(index)) is not None:
                self._tallies.count(task.backend, result)
                for failure in result.failures:
                    failures.append(_from(item, failure))
                    self._hangs[task.backend, result.op] += failure.verdict.kind == "hang"
                if self._hangs[task.backend, result.op] >= _MOST_HANGS and result.op not in schedule.closed:
                    schedule.closed.add(result.op)
                    self.summary.left_out.append(
                        f"the rest of {result.op} on {task.backend}: it hung {_MOST_HANGS} times"
                    )
            elif isinstance(item, Ticket) and not (
                task.cut_short
                or task.problem
                or (task.stop_at_failure and any(r.failures for r in task.results.values()))
            ):
                schedule.closed.add(item.op)  # it has no more signatures
        # These come last, and are noted first, since storing a finding is what fails on a full disk.
        self.summary.unfinished += [(task.backend, *one.ticket) for one in failures if one.ticket]
        for failure in failures:
            self._triage.admit(task.backend, failure)

    def _note_unfinished(self) -> None:
        tickets = (*self._unwritten, *self._revisits, *self._triage.tickets)
        self.summary.unfinished = list(dict.fromkeys(tickets))

    def _progress(self) -> None:
        self._note_unfinished()
        total = sum(schedule.total for schedule in self._schedules.values())
        handed = sum(self.summary.cursors.values())
        share = max(self.summary.seconds / self._seconds, handed / total if total else 0.0)
        doing = Counter(f"{_DOING[type(task)]} on {task.backend}" for task in self._turns.running)
        self._emit(Progress(self.summary, min(share, 1.0), ", ".join(doing)))

    def _emit(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)


def _from(item: Ticket | Trial, failure: Failure) -> Failure:
    return replace(failure, ticket=(item.op, item.index, item.mode)) if isinstance(item, Ticket) else failure


_DOING: dict[type[Task], str] = {
    Explore: "exploring",
    ReplayKnown: "replaying known findings",
    Revisit: "finding earlier failures again",
    Isolate: "cutting a program down",
    Confirm: "confirming",
    Reduce: "reducing",
}
