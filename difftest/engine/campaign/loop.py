"""The loop under the command line, `check` and the pytest suite: hand out tasks, and take in what they found."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from difftest.core.finding import Finding
from difftest.core.summary import Event, Finished, Listener, Progress, Summary
from difftest.core.verdict import VALIDATION
from difftest.engine.campaign.scheduler import Scheduler
from difftest.engine.campaign.tallies import Tallies
from difftest.engine.campaign.tasks import Explore, ExploreInvalid, ExplorePrograms, Revisit
from difftest.engine.execution.trials import Failure, Result
from difftest.engine.sampling.sampler import CaseKey, Mode
from difftest.engine.sampling.schedule import Schedule
from difftest.engine.triage.index import FindingIndex
from difftest.engine.triage.sorting import Triage
from difftest.engine.triage.tasks import Confirm, Isolate, Reduce, ReplayKnown
from difftest.engine.workers.pools import Pool, PoolGone
from difftest.engine.workers.tasks import Task

_log = logging.getLogger(__name__)
# However much there is to reduce, exploring keeps this share of the time.
EXPLORING_SHARE = 0.35
_MOST_HANGS = 4  # each costs a whole timeout
_MOST_PROBLEMS = 20
_MOST_TO_ISOLATE = 6
_SECONDS_A_REPLAY = 3.0  # several times what one takes
_MOST_LOSSES = 20  # in a row, beyond one for each task that is out; a task may be what kills its workers
_TICK = 0.25
_SEARCHES = (Explore, ExplorePrograms)


class Campaign:
    """Keeps a pool busy with exploring and triage until the cases or the time run out, and tells its listeners."""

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
        self._index = FindingIndex(summary, known, self._emit)
        self._triage = Triage(self._index)
        self._known = {finding.id: finding for finding in known}
        self._seconds = math.inf if seconds is None else seconds
        self._started = time.monotonic() - summary.seconds
        self._queue: list[Task] = []
        self._scheduler = Scheduler(schedules, summary)
        self._tallies = Tallies(summary)
        self._hangs: Counter[tuple[str, str]] = Counter()
        self._listed: set[str] = set()  # the backends that have said which rewrites they have
        self._losses = 0  # of workers, since a task last came back
        self._write_failed = False
        self._unwritten: list[tuple[str, str, int, str]] = []  # the failures that were unfinished then
        self._revisits = dict.fromkeys(summary.unfinished)
        for backend in schedules:
            case_keys = [CaseKey(op, index, Mode(mode)) for name, op, index, mode in self._revisits if name == backend]
            if case_keys:
                self._queue.append(Revisit(backend, case_keys))
        # `check` wants one finding, soon, and has its findings reduced even when its time is up.
        self.stop_at_first = False
        self.on_result: Callable[[Result], None] = lambda result: None

    def allow(self, seconds: float | None) -> None:
        """Sets the time that is left from now."""
        self._seconds = math.inf if seconds is None else time.monotonic() - self._started + seconds

    def count(self, backend: str, result: Result, stage: str = "") -> None:
        """Adds a result to the tallies. `admit` takes its failures."""
        self._tallies.count(backend, result, stage)
        self._count_hangs(backend, result)
        self.on_result(result)

    def admit(self, backend: str, failures: Sequence[Failure]) -> None:
        """Takes in failures that were found outside its own tasks. `run` then sees them through."""
        for failure in failures:
            self._triage.admit(backend, failure)

    def replay_known(self, always: bool = True) -> None:
        """Queues the known findings, to tell which are fixed. Unless `always`, not if they crowd out the search."""
        for backend, schedule in self._schedules.items():
            covered = [known for known in self._known.values() if known.backend == backend and _covers(schedule, known)]
            # Each lost check costs a build of its own, so unless asked for it waits until a failure matches it.
            covered = [known for known in covered if known.kind != VALIDATION or (always and schedule.invalid_calls)]
            share = sorted(covered, key=lambda known: known.kind)[schedule.shard[0] :: schedule.shard[1]]
            mine = [known for known in share if known.id not in (*self.summary.findings, *self.summary.fixed)]
            if not always and len(mine) * _SECONDS_A_REPLAY > self._left():
                self.summary.left_out.append(f"replaying the known findings on {backend}, for lack of time")
                continue
            size = max(schedule.traits.batch, 24)
            for start in range(0, len(mine), size):
                self._queue.append(ReplayKnown(backend, mine[start : start + size], counted=True))

    def stop(self, why: str) -> None:
        """Safe to call from a signal handler."""
        self.summary.stopped = why

    def run(self) -> Summary:
        try:
            self._progress()
            while not self.summary.stopped:
                while self._pool.idle and self._left() > 0 and (task := self._next()):
                    self._submit(task)
                if not self._scheduler.running or self._left() < -5:
                    break
                for task in self._pool.collect(_TICK):
                    self._take(task)
                self._progress()
        except PoolGone as error:
            self.stop(str(error))
        except OSError as error:
            self._stop_writing(error)
            self._unwritten = self.summary.unfinished
        finally:
            self._pool.close()
        self._finish()
        return self.summary

    def _submit(self, task: Task) -> None:
        task.seconds_left = math.inf if self.stop_at_first and not isinstance(task, Explore) else self._left()
        self._scheduler.running.append(task)
        self._pool.submit(task)

    def _stop_writing(self, error: OSError) -> None:
        self._write_failed = True
        self.stop(f"could not write: {error.strerror or error}")

    def _finish(self) -> None:
        self._left()
        self._note_unfinished()
        try:
            if not self._write_failed:  # a full disk makes compilers fail too
                self._triage.close()
        except OSError as error:
            self._stop_writing(error)
        self._emit(Finished(self.summary))

    def _left(self) -> float:
        """The seconds that are left. It also brings the summary's clock up to date."""
        self.summary.seconds = time.monotonic() - self._started
        return math.inf if self.stop_at_first and self._triage.backlog else self._seconds - self.summary.seconds

    def _next(self) -> Task | None:
        # Finishing a finding is worth more than starting another, even on a backend that has had its share.
        order = sorted(self._scheduler.order(), key=lambda backend: not self._behind(backend))
        return next(filter(None, map(self._next_on, order)), None)

    def _behind(self, backend: str) -> bool:
        """Whether its backlog is so long that a failure found now would be reported unreduced."""
        scheduler = self._scheduler
        workers = (len(scheduler.running) + self._pool.idle) / len(self._schedules)
        each = scheduler.usual(backend, Confirm) + scheduler.usual(backend, Reduce)
        return self._triage.backlog.count(backend) * each > self._left() * workers

    def _next_on(self, backend: str) -> Task | None:
        triage, scheduler = self._triage, self._scheduler
        if self.stop_at_first and (triage.backlog or self.summary.new):
            # A finding may yet turn out to be a known one, until triage has settled it.
            done = self.summary.new and not any(map(triage.is_open, self.summary.new))
            return None if done else triage.next_task(backend, reduce=True)
        exploring = any(type(task) in _SEARCHES and task.backend == backend for task in scheduler.running)
        starved = not exploring and scheduler.spent(backend, *_SEARCHES) < EXPLORING_SHARE * scheduler.spent(backend)
        first = triage.next_task(backend, reduce=self._behind(backend) or not starved)
        return first or self._explore(backend) or triage.next_task(backend, reduce=True)

    def _explore(self, backend: str) -> Task | None:
        for index, task in enumerate(self._queue):
            if task.backend == backend:
                return self._queue.pop(index)
        for kind in self._scheduler.searches(backend):
            if self._scheduler.too_late(backend, self._left(), self._seconds, kind):
                continue
            if kind is ExploreInvalid:
                if case_keys := (invalid := self._schedules[backend].invalid_calls) and invalid.take():
                    return ExploreInvalid(backend, (), firsts=case_keys, lost_checks=self._index.lost_checks(backend))
            elif (
                case_keys := self._schedules[backend].take(self._left()) if kind is Explore else self._programs(backend)
            ):
                unlisted = backend not in self._listed
                task = kind(backend, case_keys, self._index.stale(backend), self.stop_at_first, unlisted)
                if isinstance(task, ExplorePrograms):
                    task.candidates = self._index.settled(backend)
                return task
        return None

    def _programs(self, backend: str) -> list[CaseKey]:
        """A program's failure says nothing until it is cut down, so none are drawn that would only wait for that."""
        schedule, waiting = self._schedules[backend], self._triage.isolating(backend)
        room = waiting < _MOST_TO_ISOLATE and (waiting + 2) * self._scheduler.usual(backend, Isolate) < self._left() / 2
        return schedule.take_programs(self._left()) if room or not (schedule.singles or waiting) else []

    def _take(self, task: Task) -> None:
        self._scheduler.end(task)
        self._left()
        if task.problem:
            self.summary.problems.append(task.problem)
            if len(self.summary.problems) >= _MOST_PROBLEMS:
                self.stop("difftest itself failed again and again")
        self._losses = self._losses + 1 if task.lost else 0
        if self._losses > _MOST_LOSSES + len(self._scheduler.running):
            self.stop("workers were lost again and again")
        if isinstance(task, Confirm | Isolate | Reduce):
            self._triage.take(task)
        elif task.lost and not (isinstance(task, ReplayKnown) and not task.counted):
            _log.info("queueing %s on %s again, since its worker was lost", task.name, task.backend)
            task.lost = False
            self._queue.append(task)
        elif isinstance(task, ReplayKnown):
            self._triage.take_replays(task)
        elif isinstance(task, Revisit):
            self._take_revisit(task)
        elif isinstance(task, ExploreInvalid):
            self._take_invalid(task)
        elif isinstance(task, Explore):
            self._take_results(task)

    def _take_invalid(self, task: ExploreInvalid) -> None:
        invalid = self._schedules[task.backend].invalid_calls
        assert invalid is not None
        self.summary.validation_cursors[task.backend] = invalid.cursor
        self._tallies.count_invalid(task.backend, task.results.values())
        gaps = (f"some invalid calls of {op}, since eager itself died on one" for op in task.deaths)
        self.summary.left_out += [gap for gap in gaps if gap not in self.summary.left_out]
        self._take_failures(task)

    def _take_revisit(self, task: Revisit) -> None:
        for case_key in task.ended():
            del self._revisits[task.backend, *case_key.stored]
        for failure in task.failures():
            self._triage.admit(task.backend, failure, again=True)

    def _take_results(self, task: Explore) -> None:
        backend, schedule = task.backend, self._schedules[task.backend]
        stages = task.stages if isinstance(task, ExplorePrograms) else {}
        if isinstance(task, ExplorePrograms):
            self._keep_programs(task)
        else:
            self.summary.cursors[backend], self.summary.ahead[backend] = schedule.settle(task.ended())
        if task.rewrites:
            self._listed.add(backend)
            self._tallies.list_rewrites(backend, task.rewrites)
        if task.stopped and (rest := task.rest()):  # the failure may turn out to be a known one
            self._queue.append(Explore(backend, rest, task.stale, stop_at_failure=True))
        ran_to_the_end = not (task.cut_short or task.problem or task.stopped)
        for index, case_key in enumerate(task.items):
            if (result := task.results.get(index)) is not None:
                self.count(backend, result, stages.get(index, ""))
            elif ran_to_the_end:
                _log.debug("%s has no more signatures on %s", case_key.op, backend)
                schedule.closed.add(case_key.op)
        self._take_failures(task)

    def _take_failures(self, task: Explore) -> None:
        """Failures come last, and are noted first, since storing a finding is what fails on a full disk."""
        failures = task.failures()
        self.summary.unfinished += [(task.backend, *failure.case_key) for failure in failures if failure.case_key]
        self.admit(task.backend, failures)

    def _keep_programs(self, task: ExplorePrograms) -> None:
        programs = self._schedules[task.backend].timed_programs
        assert programs is not None
        self.summary.program_cursors[task.backend] = programs.cursor
        for index, result in sorted(task.results.items()):
            if not result.failures:
                programs.note(task.settled[index], result.reached)

    def _count_hangs(self, backend: str, result: Result) -> None:
        """Gives an operator up once it has hung too often."""
        self._hangs[backend, result.op] += sum(failure.verdict.kind == "hang" for failure in result.failures)
        if self._hangs[backend, result.op] >= _MOST_HANGS and result.op not in self._schedules[backend].closed:
            self._schedules[backend].closed.add(result.op)
            self.summary.left_out.append(f"the rest of {result.op} on {backend}: it hung {_MOST_HANGS} times")

    def _note_unfinished(self) -> None:
        case_keys = (*self._unwritten, *self._revisits, *self._triage.case_keys)
        self.summary.unfinished = list(dict.fromkeys(case_keys))

    def _progress(self) -> None:
        self._note_unfinished()
        total = sum(schedule.total for schedule in self._schedules.values())
        handed = sum(self.summary.cursors.values())
        share = max(self.summary.seconds / self._seconds, handed / total if total else 0.0)
        doing = Counter(f"{_DOING[type(task)]} on {task.backend}" for task in self._scheduler.running)
        self._emit(Progress(self.summary, min(share, 1.0), ", ".join(doing)))

    def _emit(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)


def _covers(schedule: Schedule, finding: Finding) -> bool:
    """Whether the schedule could draw a case like the finding's."""
    ops = finding.observed.ops
    drawn = schedule.singles if len(ops) == 1 else schedule.programs or bool(schedule.timed_programs)
    return drawn and finding.observed.case is not None and set(ops) <= set(schedule.ops)


_DOING: dict[type[Task], str] = {
    Explore: "exploring",
    ExplorePrograms: "exploring programs",
    ExploreInvalid: "trying invalid calls",
    ReplayKnown: "replaying known findings",
    Revisit: "finding earlier failures again",
    Isolate: "cutting a program down",
    Confirm: "confirming",
    Reduce: "reducing",
}
