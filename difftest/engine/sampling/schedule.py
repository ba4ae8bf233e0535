"""Which case keys a backend gets next."""

import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from difftest.core.case import PROGRAMS
from difftest.core.traits import Traits
from difftest.engine.sampling.feedback import ProgramSchedule
from difftest.engine.sampling.invalid_calls import InvalidSchedule
from difftest.engine.sampling.sampler import CaseKey, Mode

# Cases that need no build go out this many at a time, which is a fraction of a second's work.
_DIRECT_BATCH = 24
# A program costs about as much as this many single calls, so each gets half of the time.
_CALLS_TO_A_PROGRAM = 4
# With less time left than this, tasks shrink, so that what they find can still be reduced.
_AMPLE_SECONDS = 240.0
_LEAST_SHARE = 0.2
# A minor operator has one turn for this many of any other.
TURNS_TO_A_MINOR_ONE = 4


def _share(seconds_left: float, first: bool = False) -> float:
    """Of a task's usual size. The `first` also pays for the compiler's start, so it shrinks more."""
    share = min(max(seconds_left, 0.0) / _AMPLE_SECONDS, 1.0)
    return max(share**2 if first else share, _LEAST_SHARE)


@dataclass
class Schedule:
    """Hands out one backend's case keys. It goes round the operators, so that every one is tried early."""

    ops: Sequence[str]
    traits: Traits
    seed: int
    cases: int | None  # signatures for each operator; None goes on for ever
    shard: tuple[int, int] = (0, 1)
    records: Sequence[CaseKey] | None = None  # these instead, for `--full-size`
    cursor: int = 0
    programs: bool = False  # whether a lap has programs between its operators, as it does with `cases`
    singles: bool = True
    # Operators that have run out of signatures, or that hang so often that they are given up.
    closed: set[str] = field(default_factory=set)
    # The position of each case key that is out, and the positions that are counted though an earlier one is not.
    out: dict[CaseKey, int] = field(default_factory=dict)
    ahead: set[int] = field(default_factory=set)
    # Without `cases`, programs go out in tasks of their own, so that the scheduler can share out the time.
    timed_programs: ProgramSchedule | None = None
    invalid_calls: InvalidSchedule | None = None  # these too have tasks of their own
    # Operators that sit out most laps, where each case costs a build and the campaign runs for a time.
    minor: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        self.ops = random.Random(self.seed).sample(sorted(self.ops), len(self.ops))
        if self.cases is None and self.traits.dynamic:  # it meets its static form's bugs too, so it starts elsewhere
            self.ops = self.ops[::-1]
        # One lap: each operator with programs in between, and for a program its number within the lap.
        self._lap: list[tuple[str, int]] = []
        for place, op in enumerate(self.ops):
            if self.singles:
                self._lap.append((op, 0))
            if self.programs and place % _CALLS_TO_A_PROGRAM == 0:
                self._lap.append((PROGRAMS, place // _CALLS_TO_A_PROGRAM))

    @property
    def total(self) -> float:
        if self.records is not None:
            return len(self.records)
        if not self.ops or self.cases is None:
            return float("inf") if self.ops else 0
        return self.cases * len(self._lap)

    @property
    def batch(self) -> int:
        if self.records is not None:
            return 1
        if self.traits.batch == 1:
            return _DIRECT_BATCH
        # Cases that require gradients are built apart from the rest, so ask for enough to fill a build of each.
        return self.traits.batch * 5 // 4 if self.traits.gradients else self.traits.batch

    @property
    def laps(self) -> float:
        """How often it has been round its operators."""
        return self.cursor / max(len(self._lap), 1) if self.singles else 0.0

    @property
    def batches_left(self) -> float:
        return 0.0 if self._over() else (self.total - self.cursor) / self.shard[1] / self.batch

    def _over(self) -> bool:
        return self.cursor >= self.total or all(op in self.closed for op, _ in self._lap)

    def take(self, seconds_left: float = math.inf) -> list[CaseKey]:
        shrinks = self.cases is None and self.traits.batch > 1
        size = self.batch * (_share(seconds_left, first=not self.cursor) if shrinks else 1)
        case_keys: list[CaseKey] = []
        while len(case_keys) < size and not self._over():
            case_key = self._case_key(self.cursor)
            mine = self.cursor % self.shard[1] == self.shard[0] and self.cursor not in self.ahead
            wanted = mine and not self._sits_out(case_key, self.cursor)
            self.cursor += 1
            if wanted and case_key.op not in self.closed:
                case_keys.append(case_key)
                self.out[case_key] = self.cursor - 1
        return case_keys

    def _sits_out(self, case_key: CaseKey, position: int) -> bool:
        if case_key.op not in self.minor or case_key.mode != Mode.OPEN or self.traits.batch == 1:
            return False
        # At random, since any fixed period could fall in with that of the shards.
        return random.Random(f"{self.seed} {position} turn").randrange(TURNS_TO_A_MINOR_ONE) > 0

    def take_programs(self, seconds_left: float = math.inf) -> list[CaseKey]:
        programs = None if PROGRAMS in self.closed else self.timed_programs
        return programs.take(_share(seconds_left)) if programs else []

    def settle(self, case_keys: Iterable[CaseKey]) -> tuple[int, list[int]]:
        """Notes that these keys need not be run again. Gives the cursor and `ahead` from which to resume."""
        self.ahead.update(self.out.pop(case_key) for case_key in case_keys)
        cursor = min(self.out.values(), default=self.cursor)
        self.ahead = {position for position in self.ahead if position >= cursor}
        return cursor, sorted(self.ahead)

    def _case_key(self, position: int) -> CaseKey:
        if self.records is not None:
            return self.records[position]
        lap, place = divmod(position, len(self._lap))
        op, number = self._lap[place]
        index = lap * math.ceil(len(self.ops) / _CALLS_TO_A_PROGRAM) + number if op == PROGRAMS else lap
        return CaseKey(op, index, Mode.OPEN if self.cases is None else Mode.COUNTED)
