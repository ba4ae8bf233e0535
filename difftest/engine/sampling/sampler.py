"""From a case key, which is only an operator and a number, to the trial that it stands for."""

import enum
import functools
import itertools
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from difftest.backends.builds import Stage
from difftest.core import dtypes
from difftest.core.case import PROGRAMS, Case
from difftest.core.context.data import PLAIN
from difftest.core.traits import Traits
from difftest.engine.execution import samples
from difftest.engine.execution.trials import Trial
from difftest.engine.sampling import novelty
from difftest.engine.sampling.screening import Screener
from difftest.strategies import edits, steps
from difftest.strategies.choices import Rejected
from difftest.strategies.generators import Drawn, Generator
from difftest.strategies.program import programs
from difftest.strategies.tensor.distinct import DISTINCT
from difftest.strategies.tensor.values import Recipe

# An operator is taken to have no more signatures after this many draws in a row gave nothing new.
_PATIENCE = 300
# This many cases are drawn for each open case key.
_CANDIDATES = 6
# Screening tries at most this many for each, and stops once `_CANDIDATES` in a row have nothing new.
_MOST_SCREENED = 64
# A dynamic case in a shared build has this many steps. One that is built alone has fewer, of any sizes.
_STEPS = 32
_ALONE_STEPS = 4
# One in this many cases is built alone, since batching changes fusion; more often on a dynamic backend.
_ALONE_EVERY = 128
_DYNAMIC_ALONE_EVERY = 16
# In a campaign that runs for a time, another program finds more than further values through the same one would.
_PROGRAM_VALUE_SETS = 10
_VARIED = ("option", "number", "dtype", "context")  # the kinds of choice that list their answers
_NEIGHBOURS = 576  # as many programs as the largest task has
# Programs that cost more to build whole go on to a later stage less often, by these factors.
_ALONE_PROMOTED, _TRAINING_PROMOTED = 0.25, 0.6
_REMEMBERED = 2048  # draws, since a task asks for each of its cases two or three times
# An element in the wrong place shows on any distinct values. Only masks and indices need more than one set.
_EXACT_VALUE_SETS = 3


class Mode(enum.StrEnum):
    """How a case key picks its case. Reports store the values."""

    COUNTED = "counted"  # the index-th distinct signature for this seed, whoever draws it
    OPEN = "open"  # whichever of a few draws seems most worth trying
    RECORD = "record"  # the corpus' record of that index, at its own size
    INVALID = "invalid"  # a call that eager refuses; see `invalid_calls`


@dataclass(frozen=True, slots=True)
class CaseKey:
    """Names a case without holding it. A schedule hands keys out, and any worker's sampler can draw their cases."""

    op: str
    index: int
    mode: Mode = Mode.COUNTED
    attempt: int | None = None  # which draw an open key was settled on
    suspect: Recipe | None = None  # values on which screening saw it go wrong
    parent: "CaseKey | None" = None  # the settled key of the program that it varies
    stage: int | None = None  # which of the backend's stages is enough for it, unless it fails there
    promoted: bool = False  # whether it is built whole even if it passes there

    @property
    def unsettled(self) -> bool:
        return self.mode == Mode.OPEN and self.attempt is None

    @property
    def stored(self) -> tuple[str, int, str]:
        """What a report keeps of it."""
        return self.op, self.index, str(self.mode)


@dataclass
class _Stream:
    """The seeds of an operator's distinct signatures."""

    attempts: list[int] = field(default_factory=list)
    seen: set[int] = field(default_factory=set)
    next: int = 0
    dry: bool = False


class Sampler:
    """Draws cases for an executor. The strings that seed its random numbers fix which cases a seed gives."""

    def __init__(
        self,
        generator: Callable[[str], Generator],
        traits: Traits,
        seed: int,
        screener: Screener | None = None,
        stages: Sequence[Stage] = (),
    ) -> None:
        self._stages = stages
        self._attempt = functools.lru_cache(_REMEMBERED)(self._draw_attempt)
        self._generator, self._traits, self._seed, self._screener = generator, traits, seed, screener
        self._streams: dict[str, _Stream] = {}
        self._tried: set[int] = set()
        self._screened: set[int] = set()
        # Says whether a signature would only meet a finding that is already there.
        self.stale: Callable[[Drawn], bool] = lambda drawn: False

    def trial(self, case_key: CaseKey) -> Trial | None:
        """None if the operator has no such case."""
        generator, traits = self._generator(case_key.op), self._traits
        rng = random.Random(f"{self._seed} {case_key.op} {case_key.index} values")
        if case_key.mode == Mode.RECORD:
            recorded = generator.exactly(generator.records()[case_key.index])
            return Trial(recorded, [(0, samples.recipes(rng, 1)[0])], exploring=True, alone=True)
        drawn = self._counted(case_key) if case_key.mode == Mode.COUNTED else self._open(case_key)
        if drawn is None:
            return None
        alone = traits.batch > 1 and rng.randrange(_DYNAMIC_ALONE_EVERY if traits.dynamic else _ALONE_EVERY) == 0
        # Only a build of its own can show a number that one call works out from another's going stale.
        if traits.dynamic and traits.scalars and drawn.parts and steps.relatable(drawn.choices[0]):
            alone |= rng.random() < 0.75
        if traits.dynamic:
            drawn = generator.extend(drawn, rng, _ALONE_STEPS if alone else _STEPS, alone, traits.scalars)
        length = len(drawn.case.steps)
        count = min(traits.value_sets, 12 * length) if traits.dynamic else traits.value_sets
        if (case_key.op, case_key.mode) == (PROGRAMS, Mode.OPEN) and self._stages:
            count = min(count, _PROGRAM_VALUE_SETS)
        if not drawn.case.elements and length == 1:
            count = 1  # with no elements to fill, every value set is the same check
        # A step's first value set is the one most likely to be judged, so steps go round in turn.
        checks = [*zip(itertools.cycle(range(length)), samples.recipes(rng, max(count, length)))]
        if drawn.case.transform and length == 1:
            checks = [(0, recipe) for recipe in samples.for_derivatives(rng, count)]
        if programs.is_exact(drawn):
            checks = [(step, Recipe(DISTINCT, r.seed)) for step, r in checks[: max(_EXACT_VALUE_SETS, length)]]
        if case_key.suspect:
            checks.insert(1, (0, case_key.suspect))
        if case_key.stage is not None:  # the first of those that a whole build would get
            checks = checks[: max(self._stages[case_key.stage].value_sets, length)]
        return Trial(drawn, checks, exploring=True, alone=alone)

    def _draw(self, op: str, attempt: object) -> Drawn | None:
        try:
            return self._generator(op).draw(random.Random(f"{self._seed} {op} {attempt}").randrange)
        except Rejected:  # routine: a draw may lead to no valid call
            return None

    def _counted(self, case_key: CaseKey) -> Drawn | None:
        stream, drawn, misses = self._streams.setdefault(case_key.op, _Stream()), None, 0
        patience = _PATIENCE * (10 if self._generator(case_key.op).where else 1)
        while len(stream.attempts) <= case_key.index and not stream.dry:
            drawn = self._draw(case_key.op, stream.next)
            key = None if drawn is None else hash(self._as_shown(drawn))
            if key is None or key in stream.seen:
                misses += 1
                stream.dry = misses >= patience
            else:
                stream.attempts.append(stream.next)
                stream.seen.add(key)
                misses = 0
            stream.next += 1
        if case_key.index >= len(stream.attempts):
            return None
        return drawn or self._draw(case_key.op, stream.attempts[case_key.index])

    def _open(self, case_key: CaseKey) -> Drawn | None:
        attempts = range(_PATIENCE) if case_key.attempt is None else [case_key.attempt]
        return next(filter(None, (self._candidate(case_key, attempt) for attempt in attempts)), None)

    def _candidate(self, case_key: CaseKey, attempt: int) -> Drawn | None:
        return self._attempt(case_key.op, case_key.index, attempt, case_key.parent)

    def _draw_attempt(self, op: str, index: int, attempt: int, parent: CaseKey | None) -> Drawn | None:
        if parent and attempt < _CANDIDATES and (original := self._open(parent)):
            return self._varied(original, random.Random(f"{self._seed} {op} {index} {attempt} varied"))
        # A dynamic form that drew its static form's cases would find the same bugs at the same moment.
        return self._draw(op, (index, attempt, "dynamic") if self._traits.dynamic else (index, attempt))

    def _varied(self, original: Drawn, rng: random.Random) -> Drawn | None:
        """The same calls with an answer or two changed: a dtype, an argument, a size or a layout."""
        choices = {name: choice for name, choice in original.choices[0].items() if choice.kind != "wiring"}
        pooled = {name: choice for name, choice in choices.items() if choice.kind in _VARIED and choice.domain}
        others: list[edits.Edit] = [{name: rng.choice(choice.domain)} for name, choice in pooled.items()]
        answers = dict(original.answers[0])
        for pool in (others, [*edits.neighbours(choices), *edits.simpler(choices)]):
            answers.update(rng.choice(pool) if pool and rng.random() < 0.7 else {})
        drawn = self._generator(original.op).replay((answers,))
        return drawn if drawn and drawn.case != original.case else None

    def choose(self, case_key: CaseKey, seconds: float = math.inf) -> CaseKey:
        """Settles an open key on the most promising of a few draws, so that any sampler gives the same case.

        Screening starts on no further draw after `seconds`.
        """
        until = time.monotonic() + seconds
        draws = ((attempt, self._candidate(case_key, attempt)) for attempt in range(_PATIENCE))
        if case_key.op == PROGRAMS:
            return self._choose_program(case_key, ((attempt, drawn) for attempt, drawn in draws if drawn))
        first, again = itertools.tee((attempt, drawn) for attempt, drawn in draws if drawn)
        if suspected := self._screen(case_key, itertools.takewhile(lambda _: time.monotonic() < until, first)):
            return suspected
        candidates = dict(itertools.islice(again, _CANDIDATES))
        if not candidates:
            return case_key
        combinations = {attempt: novelty.of_call(self._as_shown(drawn)) for attempt, drawn in candidates.items()}

        def promise(attempt: int) -> tuple[bool, int]:
            return not self.stale(candidates[attempt]), len(combinations[attempt] - self._tried)

        best = max(candidates, key=promise)
        self._tried |= combinations[best]
        return replace(case_key, attempt=best)

    def _choose_program(self, case_key: CaseKey, draws: Iterator[tuple[int, Drawn]]) -> CaseKey:
        """The first draw that no finding explains. Drawing six would cost as much as a build that stops early."""
        for attempt, drawn in itertools.islice(draws, _CANDIDATES):
            case_key = self._staged(replace(case_key, attempt=attempt), drawn.case)
            if not self.stale(drawn):
                break
        return case_key

    def _staged(self, case_key: CaseKey, case: Case) -> CaseKey:
        """The key with the cheapest stage that suits its program. A share goes further, and skips the earlier ones."""
        # A whole build has a large fixed cost, so neighbours that need a build of their own kind go together.
        usual = not case.requires_grad and case.context.of_build == PLAIN.of_build
        lot = case_key.index if usual else (case_key.index // _NEIGHBOURS, case.requires_grad, case.context.of_build)
        odds = _ALONE_PROMOTED if case.context.alone else _TRAINING_PROMOTED if case.requires_grad else 1.0
        for place, stage in enumerate(self._stages):
            roll = random.Random(f"{self._seed} {lot} {stage.name}").random()
            if stage.suits(case) and roll >= stage.promoted * odds:
                return replace(case_key, stage=place, promoted=False)
        # Optional passes often raise, and the program at fault is found far sooner where no code is generated.
        risky = bool(self._stages and case.context.settings)
        return replace(case_key, stage=len(self._stages) - 1 if risky else None, promoted=risky)

    def _screen(self, case_key: CaseKey, draws: Iterator[tuple[int, Drawn]]) -> CaseKey | None:
        """A draw that screening sees go wrong: of several, the one that users are likeliest to meet."""
        if self._screener is None:
            return None
        rng, dull = random.Random(f"{self._seed} {case_key.op} {case_key.index} scout"), 0  # a seed, so not renamed
        found: dict[tuple[bool, bool], CaseKey] = {}
        for attempt, drawn in itertools.islice(draws, _MOST_SCREENED):
            if suspect := self._screener.suspects(drawn, rng):
                floats = any(item.dtype in dtypes.FLOATS for item in drawn.case.inputs)
                rarity = (suspect.value_class != "ordinary", not floats)
                found.setdefault(rarity, replace(case_key, attempt=attempt, suspect=suspect))
            fresh = novelty.of_arguments(drawn.case) - self._screened
            self._screened |= fresh
            if (dull := 0 if fresh else dull + 1) == _CANDIDATES or (False, False) in found:
                break
        return found[min(found)] if found else None

    def _as_shown(self, drawn: Drawn) -> Case:
        return drawn.case if self._traits.strides else drawn.case.dense()
