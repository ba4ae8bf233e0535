"""Which tickets a backend gets next."""

import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from difftest.core.case import PROGRAMS
from difftest.core.traits import Traits
from difftest.engine.tickets import Ticket

# Cases that need no build go out this many at a time, which is a fraction of a second's work.
_DIRECT_BATCH = 24
# A program costs about as much as this many single calls, so each gets half of the time.
_CALLS_TO_A_PROGRAM = 4


@dataclass
class Schedule:
    """Goes round the operators, so that every one is tried early."""

    ops: Sequence[str]
    traits: Traits
    seed: int
    cases: int | None  # signatures for each operator; None goes on for ever
    shard: tuple[int, int] = (0, 1)
    records: Sequence[Ticket] | None = None  # these instead, for `--full-size`
    cursor: int = 0
    programs: bool = False
    singles: bool = True
    # Operators that have run out of signatures, or that hang so often that they are given up.
    closed: set[str] = field(default_factory=set)
    # The position of each ticket that is out, and the positions that are counted though an earlier one is not.
    out: dict[Ticket, int] = field(default_factory=dict)
    ahead: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.ops = random.Random(self.seed).sample(sorted(self.ops), len(self.ops))
        if self.cases is None and self.traits.dynamic:  # it meets its static form's bugs too, so it starts elsewhere
            self.ops = self.ops[::-1]
        # One round: each operator, with programs in between.
        self._lap: list[tuple[str, int]] = []
        for place, op in enumerate(self.ops):
            turn, left = divmod(place, _CALLS_TO_A_PROGRAM)
            self._lap += [(op, 0)] * self.singles + [(PROGRAMS, turn)] * (self.programs and not left)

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
        # Those that require gradients are built apart from the rest, so ask for enough to fill a build of each.
        return _DIRECT_BATCH if self.traits.batch == 1 else self.traits.batch * (5 if self.traits.gradients else 4) // 4

    @property
    def laps(self) -> float:
        """How often it has been round its operators. Programs never run out."""
        return self.cursor / max(len(self._lap), 1) * self.singles

    @property
    def batches_left(self) -> float:
        return 0.0 if self._over(self.closed) else (self.total - self.cursor) / self.shard[1] / self.batch

    def _over(self, skipped: set[str]) -> bool:
        return self.cursor >= self.total or all(op in skipped for op, _ in self._lap)

    def take(self, programs: bool = True) -> list[Ticket]:
        """Without `programs`, a campaign that runs for a time passes over them, if it has anything else."""
        skipped = self.closed | ({PROGRAMS} if not programs and self.cases is None and self.singles else set())
        tickets: list[Ticket] = []
        while len(tickets) < self.batch and not self._over(skipped):
            ticket = self._ticket(self.cursor)
            mine = self.cursor % self.shard[1] == self.shard[0]
            mine = mine and self.cursor not in self.ahead
            self.cursor += 1
            if mine and ticket.op not in skipped:
                tickets.append(ticket)
                self.out[ticket] = self.cursor - 1
        return tickets

    def settle(self, tickets: Iterable[Ticket]) -> tuple[int, list[int]]:
        """These need not be run again. Gives the cursor and `ahead` from which to resume."""
        self.ahead.update(self.out.pop(ticket) for ticket in tickets)
        cursor = min(self.out.values(), default=self.cursor)
        self.ahead = {position for position in self.ahead if position >= cursor}
        return cursor, sorted(self.ahead)

    def _ticket(self, position: int) -> Ticket:
        if self.records is not None:
            return self.records[position]
        lap, place = divmod(position, len(self._lap))
        op, turn = self._lap[place]
        index = lap * math.ceil(len(self.ops) / _CALLS_TO_A_PROGRAM) + turn if op == PROGRAMS else lap
        return Ticket(op, index, "open" if self.cases is None else "counted")
