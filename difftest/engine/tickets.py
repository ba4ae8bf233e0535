"""From a ticket, which is only an operator and a number, to the trial that it stands for."""

import itertools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from difftest.core import dtypes
from difftest.core.case import PROGRAMS
from difftest.core.traits import Traits
from difftest.engine import novelty, samples
from difftest.engine.scouting import Scout
from difftest.engine.trials import Trial
from difftest.strategies import steps
from difftest.strategies.choices import Rejected
from difftest.strategies.generators import Drawn, Generator
from difftest.strategies.values import Recipe

# An operator is taken to have no more signatures after this many draws in a row gave nothing new.
_PATIENCE = 300
# This many cases are drawn for each open ticket.
_CANDIDATES = 6
# A scout tries at most this many for each, and stops once `_CANDIDATES` in a row have nothing new.
_MOST_SCOUTED = 64
_STEPS = 32
_WILD_STEPS = 4
# One in this many cases is built alone, since batching changes fusion; a dynamic one then gets wild steps.
_ALONE_EVERY = 128
_WILD_EVERY = 16


@dataclass(frozen=True, slots=True)
class Ticket:
    op: str
    index: int
    # "counted": the index-th distinct signature for this seed, whoever draws it.
    # "open": whatever seems most worth trying. "record": the corpus' record of that index, at its own size.
    mode: str = "counted"
    attempt: int | None = None  # which draw an open ticket came to stand for
    suspect: Recipe | None = None  # values on which the scout saw it go wrong

    @property
    def unsettled(self) -> bool:
        return self.mode == "open" and self.attempt is None


@dataclass
class _Stream:
    """The seeds of an operator's distinct signatures."""

    attempts: list[int] = field(default_factory=list)
    seen: set[int] = field(default_factory=set)
    next: int = 0
    dry: bool = False


class Booth:
    def __init__(
        self, generator: Callable[[str], Generator], traits: Traits, seed: int, scout: Scout | None = None
    ) -> None:
        self._generator, self._traits, self._seed, self._scout = generator, traits, seed, scout
        self._streams: dict[str, _Stream] = {}
        self._tried: set[int] = set()
        self._scouted: set[int] = set()
        # Says whether a signature would only meet a finding that is already there.
        self.stale: Callable[[Drawn], bool] = lambda drawn: False

    def trial(self, ticket: Ticket) -> Trial | None:
        """None if the operator has no such case."""
        generator, traits = self._generator(ticket.op), self._traits
        rng = random.Random(f"{self._seed} {ticket.op} {ticket.index} values")
        if ticket.mode == "record":
            return Trial(
                generator.exactly(generator.records()[ticket.index]),
                [(0, r) for r in samples.recipes(rng, 1)],
                True,
                alone=True,
            )
        drawn = self._counted(ticket) if ticket.mode == "counted" else self._open(ticket)
        if drawn is None:
            return None
        alone = traits.batch > 1 and rng.randrange(_WILD_EVERY if traits.dynamic else _ALONE_EVERY) == 0
        # Only a build of its own can show a number that one call works out from another's going stale.
        if traits.dynamic and traits.scalars and drawn.parts and steps.relatable(drawn.choices[0]):
            alone |= rng.random() < 0.75
        if traits.dynamic:
            drawn = generator.extend(drawn, rng, _WILD_STEPS if alone else _STEPS, alone, traits.scalars)
        length = len(drawn.case.steps)
        count = min(traits.value_sets, 12 * length) if traits.dynamic else traits.value_sets
        if not drawn.case.elements and length == 1:
            count = 1  # with no elements to fill, every value set is the same check
        # A step's first value set is the one most likely to be judged, so steps go round in turn.
        checks = [*zip(itertools.cycle(range(length)), samples.recipes(rng, max(count, length)))]
        checks[1:1] = [(0, ticket.suspect)] if ticket.suspect else []
        return Trial(drawn, checks, True, alone=alone)

    def _draw(self, op: str, attempt: object) -> Drawn | None:
        try:
            return self._generator(op).draw(random.Random(f"{self._seed} {op} {attempt}").randrange)
        except Rejected:
            return None

    def _counted(self, ticket: Ticket) -> Drawn | None:
        stream, drawn, misses = self._streams.setdefault(ticket.op, _Stream()), None, 0
        patience = _PATIENCE * (10 if self._generator(ticket.op).where else 1)
        while len(stream.attempts) <= ticket.index and not stream.dry:
            drawn = self._draw(ticket.op, stream.next)
            key = None if drawn is None else hash(drawn.case if self._traits.strides else drawn.case.dense())
            if key is None or key in stream.seen:
                misses += 1
                stream.dry = misses >= patience
            else:
                stream.attempts.append(stream.next)
                stream.seen.add(key)
                misses = 0
            stream.next += 1
        if ticket.index >= len(stream.attempts):
            return None
        return drawn or self._draw(ticket.op, stream.attempts[ticket.index])

    def _open(self, ticket: Ticket) -> Drawn | None:
        attempts = range(_PATIENCE) if ticket.attempt is None else [ticket.attempt]
        return next(filter(None, (self._candidate(ticket, attempt) for attempt in attempts)), None)

    def _candidate(self, ticket: Ticket, attempt: int) -> Drawn | None:
        # A dynamic form that drew its static form's cases would find the same bugs at the same moment.
        return self._draw(ticket.op, (ticket.index, attempt, *["dynamic"] * self._traits.dynamic))

    def choose(self, ticket: Ticket) -> Ticket:
        """Settle an open ticket on the most promising of a few draws, so that any booth gives the same case."""
        draws = ((attempt, self._candidate(ticket, attempt)) for attempt in range(_PATIENCE))
        first, again = itertools.tee((attempt, drawn) for attempt, drawn in draws if drawn)
        if self._scout and ticket.op != PROGRAMS and (suspected := self._scouting(self._scout, ticket, first)):
            return suspected
        candidates = dict(itertools.islice(again, _CANDIDATES))
        if not candidates:
            return ticket
        combinations = {attempt: self._combinations(drawn) for attempt, drawn in candidates.items()}
        best = max(candidates, key=lambda one: (not self.stale(candidates[one]), len(combinations[one] - self._tried)))
        self._tried |= combinations[best]
        return replace(ticket, attempt=best)

    def _scouting(self, scout: Scout, ticket: Ticket, draws: Iterator[tuple[int, Drawn]]) -> Ticket | None:
        """Where it sees several cases go wrong, the one that users are likeliest to meet."""
        rng, dull = random.Random(f"{self._seed} {ticket.op} {ticket.index} scout"), 0
        found: dict[tuple[bool, bool], Ticket] = {}
        for attempt, drawn in itertools.islice(draws, _MOST_SCOUTED):
            if suspect := scout.suspects(drawn, rng):
                floats = any(item.dtype in dtypes.FLOATS for item in drawn.case.inputs)
                rarity = (suspect.value_class != "ordinary", not floats)
                found.setdefault(rarity, replace(ticket, attempt=attempt, suspect=suspect))
            fresh = novelty.of_arguments(drawn.case) - self._scouted
            self._scouted |= fresh
            if (dull := 0 if fresh else dull + 1) == _CANDIDATES or (False, False) in found:
                break
        return found[min(found)] if found else None

    def _combinations(self, drawn: Drawn) -> set[int]:
        if drawn.op == PROGRAMS:
            return novelty.of_program(drawn.case)
        return novelty.of_call(drawn.case if self._traits.strides else drawn.case.dense())
