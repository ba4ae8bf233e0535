"""Chooses a kernel's next case, so that pairs of conditions are covered on purpose and large sizes stay affordable."""

import itertools
import logging
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from difftest.core import dtypes
from difftest.core.runtime import upstreams
from difftest.engine.execution import samples
from difftest.engine.execution.trials import Result, Trial
from difftest.engine.sampling import conditions
from difftest.engine.sampling.conditions import Condition, Coverage
from difftest.engine.workers.client import ExecutorClient
from difftest.engine.workers.executor import Executor
from difftest.engine.workers.sandbox import Died
from difftest.strategies import transforms
from difftest.strategies.choices import Lean, changes
from difftest.strategies.generators import Answers, Drawn
from difftest.strategies.tensor import values
from difftest.strategies.tensor.layouts import Layout
from difftest.strategies.tensor.values import Recipe

_log = logging.getLogger(__name__)
_CANDIDATES = 5
# Once this many draws have been made for a case, one candidate will do. After the second number, there is none.
_ENOUGH_DRAWS, _PATIENCE = 40, 2000
# From this draw on, every other one keeps most answers of a case that was judged, since few new ones are taken.
_FRESH_DRAWS = 10
# The first cases are small, so that a plain fault is found at once, on a case that is quick to reduce.
_SMALL_AT_FIRST = 12
_LARGE_SCALES = ("tiles", "wide", "grid", "one token", "tiles", "vocabulary")
# What a candidate's inputs must have for it to be of a scale: so many sizes in one input, of at least this.
_SHOWN_BY = {
    "small": (0, 0),
    "tiles": (2, 33),
    "grid": (1, 513),
    "wide": (1, 768),
    "one token": (1, 768),
    "vocabulary": (1, 30_000),
}
# The room of a grid is meant for products of three sizes. Where they are all one tensor's, it would be far too large.
_MOST_IN_A_GRID = 120_000
_LAYOUT_LEANS = ("any", "any", "any", "mostly contiguous", "mostly contiguous", "dense", "dense", "contiguous")
# Each case earns this much work, as `work.estimate` counts it, and large cases spend it. None may cost over the most.
_WORK_A_CASE, _MOST_WORK = 110_000, 2_500_000
_BACKWARD_COST, _TRANSFORM_COST = 2.5, 10
# The size past which a small case pays for its work too: for an operator, and for a reference that may loop over it.
_FREE_SIZE, _FREE_SIZE_IN_PYTHON = 512, 16
_TWICE_THE_COST = 400_000  # elements, at which a candidate must be twice as new to be chosen
_VALUE_SETS, _COSTLY = 3, 100_000  # a case of more work than this gets one value set fewer
_THOROUGH = 0.3  # the share of later cases that meet the oracles which need runs of their own
# One in so many cases is a sequence of two calls: more at first, before chance repeats a shape and hides the cause.
_SEQUENCE_EVERY, _SEQUENCE_EVERY_AT_FIRST = 16, 3
# The share of cases with gradients: until it is known whether the kernel has a backward, and if it has none or one.
_GRADIENTS_AT_FIRST, _WITHOUT_BACKWARD, _WITH_BACKWARD = 0.25, 0.04, 0.5
_TRIES_FOR_A_BACKWARD = 6
_VALUE_POOL = (
    *(name for name in values.POOL if name != "ordinary"),
    "ordinary",
    "exp-range",
    *["masked"] * 3,
    "outliers",
)
# These test what a kernel carries from tile to tile, such as a running maximum or sum, so long axes get more of them.
_ACROSS_TILES = {"masked": 8, "exp-range": 4, "large-mean": 3, "outliers": 3, "positive": 2}


@dataclass(frozen=True, slots=True)
class _Candidate:
    """A draw that has not been run, and so has cost almost nothing."""

    drawn: Drawn
    conditions: frozenset[Condition]


class Planner:
    """Makes the trials of one operator on a backend that needs no builds. `note` must follow each trial's run.

    It lives outside the sandbox, so a crash loses nothing. Its choices depend on no clock, so a seed repeats them.
    """

    def __init__(
        self,
        client: ExecutorClient,
        op: str,
        examples: Sequence[Drawn] = (),
        gradients: float | None = None,
        modes: Sequence[str] = (),
    ) -> None:
        """`examples` are calls known to be valid. `gradients` fixes the share of cases that have them.

        The other cases take turns at the `modes` of forward-mode and second derivatives.
        """
        self._modes = itertools.cycle(modes) if modes else None
        self._client, self._op, self._gradients = client, op, gradients
        self._coverage = Coverage()
        self._parents = [drawn.answers[0] for drawn in examples if drawn.answers]
        self._signatures: set[tuple[int, bool]] = set()
        self._shapes = {item.sizes for drawn in examples for item in drawn.case.inputs}
        self._scales = itertools.cycle(_LARGE_SCALES)
        self._count, self._savings, self._dense_first = 0, 0.0, False
        self._backward_tries, self._has_backward = 0, False
        self._latest: _Candidate | None = None

    def trial(self, rng: random.Random) -> Trial | None:
        """None if no new signature can be found."""
        self._count += 1
        self._savings += _WORK_A_CASE
        started = self._count > _SMALL_AT_FIRST
        sequence = self._count % (_SEQUENCE_EVERY if started else _SEQUENCE_EVERY_AT_FIRST) == 0
        large = started and not sequence and self._savings > 0 and rng.random() < 0.7
        gradients = rng.random() < self._gradient_share()
        # The other scales are a last resort, for a kernel whose `where=` takes only large sizes.
        for scale in dict.fromkeys((next(self._scales) if large else "small", "small", *_LARGE_SCALES)):
            try:
                ranked = self._ranked(rng, scale, gradients)
                if sequence:
                    ranked.sort(key=lambda candidate: not self._suits_a_sequence(candidate.drawn))
                for candidate in ranked:
                    count = self._pay(candidate, scale != "small", gradients, last=candidate is ranked[-1])
                    if count and (trial := self._trial(candidate, rng, count, gradients, sequence)):
                        return trial
            except Died as death:
                _log.info("drawing a case of %s ended the sandbox: %s", self._op, death)
        return None

    def note(self, trial: Trial, result: Result) -> None:
        """Takes in what came of the latest trial."""
        assert self._latest is not None
        self._coverage.note(self._latest.conditions, refused=result.refused)
        if not result.refused:
            classes = [given.value_class for _, given in trial.checks if isinstance(given, Recipe)]
            self._coverage.add(self._latest.conditions, classes)
            self._parents.append(self._latest.drawn.answers[0])
        self._backward_tries += trial.drawn.case.requires_grad
        self._has_backward |= ("judged", "gradients") in result.exercised

    def _gradient_share(self) -> float:
        if self._gradients is not None:
            return self._gradients
        if self._has_backward:
            return _WITH_BACKWARD
        return _GRADIENTS_AT_FIRST if self._backward_tries < _TRIES_FOR_A_BACKWARD else _WITHOUT_BACKWARD

    def _ranked(self, rng: random.Random, scale: str, gradients: bool) -> list[_Candidate]:
        """A few new signatures, the most promising first."""
        # Now and then a refused condition gets another chance, since it may have been blamed for another's refusals.
        avoided = self._coverage.refused if rng.random() < 0.95 else set()
        found: list[_Candidate] = []
        doubtful: list[_Candidate] = []
        patience = _PATIENCE if scale == "small" or not self._parents else _ENOUGH_DRAWS
        most = _MOST_IN_A_GRID if scale == "grid" else math.inf
        for count, drawn in enumerate(itertools.islice(self._draws(rng, scale), patience)):
            if (
                drawn is not None
                and drawn.case.elements <= most
                and (drawn.case.digest, gradients) not in self._signatures
            ):
                met = conditions.of_case(drawn.case) | {("gradients", str(gradients))}
                (doubtful if met & avoided - {("gradients", "True")} else found).append(_Candidate(drawn, met))
            if len(found) == _CANDIDATES or (count >= _ENOUGH_DRAWS and (found or doubtful)):
                break
        return sorted(found or doubtful, key=lambda candidate: self._promise(candidate, scale), reverse=True)

    def _promise(self, candidate: _Candidate, scale: str) -> tuple[bool, float]:
        """First those that are of the scale. Of two that are about as new, the cheaper is the better."""
        case, (count, least) = candidate.drawn.case, _SHOWN_BY[scale]
        shown = any(sum(size >= least for size in item.sizes) >= count for item in case.inputs)
        return shown, self._coverage.novelty(candidate.conditions) / (1 + case.elements / _TWICE_THE_COST)

    def _draws(self, rng: random.Random, scale: str) -> Iterator[Drawn | None]:
        for count in itertools.count():
            given: Mapping[str, Any] = {}
            if count >= _FRESH_DRAWS and count % 2 and self._parents:
                given = {name: value for name, value in rng.choice(self._parents).items() if rng.random() < 0.7}
            lean = Lean(scale, rng.choice(_LAYOUT_LEANS))
            if not self._parents and 1 < self._count <= _SMALL_AT_FIRST and count < _FRESH_DRAWS:
                # Every call has been refused, so try what a narrow kernel is likeliest to take.
                given, lean = {"main dtype": dtypes.FLOATS[(self._count - 2) % 3]}, Lean(scale, "contiguous")
            yield self._client.call(Executor.propose, self._op, rng.getrandbits(64), given, lean)

    def _pay(self, candidate: _Candidate, large: bool, gradients: bool, last: bool) -> int:
        """Takes a candidate's work from the savings. Gives its number of value sets, or 0 if it costs too much."""
        case = candidate.drawn.case
        self._signatures.add((case.digest, gradients))
        longest = max((size for item in case.inputs for size in item.sizes), default=0)
        large |= longest > _FREE_SIZE
        if not large and not (case.own and longest > _FREE_SIZE_IN_PYTHON):
            return _VALUE_SETS
        work, most = self._client.call(Executor.work, candidate.drawn), max(_MOST_WORK, 4 * case.elements)
        too_much = work > most
        if not large:  # the last is run whatever it costs, since the kernel may take nothing cheaper
            if work <= _COSTLY:
                return _VALUE_SETS
            too_much = not last and (too_much or self._savings < 0)
        if too_much:
            self._coverage.add(candidate.conditions)  # or it would stay the most promising for ever
            return 0
        count = _VALUE_SETS - (work > _COSTLY)
        cost = _BACKWARD_COST if gradients else _TRANSFORM_COST if self._modes else 1
        self._savings -= min(work, most) * count * cost
        return count

    def _trial(
        self, candidate: _Candidate, rng: random.Random, count: int, gradients: bool, sequence: bool
    ) -> Trial | None:
        proposal = candidate.drawn
        floats = [item.name for item in proposal.case.inputs if item.dtype in dtypes.FLOATS]
        only = rng.choice(floats) if floats and rng.random() < 0.3 else "all"
        answers = {**proposal.answers[0], "requires_grad": gradients, "gradient of": only}
        if self._modes and not gradients:
            by = rng.choice(floats) if floats and rng.random() < 0.3 else "all"
            answers |= transforms.answers(next(self._modes), by, rng.randrange(3))
        wanted: list[Answers] = [(answers,)]
        if sequence and self._suits_a_sequence(proposal):
            wanted.insert(0, self._sequence(proposal, answers))
        drawn = next(filter(None, self._client.stream(Executor.replay, self._op, wanted)), None)
        if drawn is None:
            return None
        self._latest = candidate
        self._shapes.update(item.sizes for item in drawn.case.inputs)
        recipes = self._recipes(candidate, rng, count if drawn.case.elements or not drawn.case.inputs else 1, gradients)
        if drawn.case.transform:
            recipes = samples.for_derivatives(rng, count + 1)
        last = len(drawn.case.steps) - 1
        earlier = [(step, recipes[0]) for step in range(last)]
        # One of those oracles repeats a call on dense copies. The first sequences must meet a kernel before that does.
        dense = all(item.is_dense for item in drawn.case.inputs)
        brief = bool(last) or (rng.random() > _THOROUGH if self._count > _SMALL_AT_FIRST else not dense)
        return Trial(drawn, [*earlier, *((last, recipe) for recipe in recipes)], exploring=True, brief=brief)

    def _suits_a_sequence(self, proposal: Drawn) -> bool:
        """Whether it has strides to change, and a shape that is new to the kernel."""
        strided = [item for item in proposal.case.inputs if item.layouts != {"contiguous"}]
        return bool(strided) and not any(item.sizes in self._shapes for item in strided)

    def _sequence(self, proposal: Drawn, answers: Mapping[str, Any]) -> Answers:
        """One shape with two sets of strides, for a kernel that keeps a plan for each shape."""
        plain = {name: Layout() for name, choice in proposal.choices[0].items() if choice.kind == "layout"}
        self._dense_first = not self._dense_first
        first, second = ({**answers, **plain}, answers)[:: 1 if self._dense_first else -1]
        return first, changes(first, second)

    def _recipes(self, candidate: _Candidate, rng: random.Random, count: int, gradients: bool) -> list[Recipe]:
        """The first is ordinary, so that a fault that needs nothing special is reported as such."""
        classes = ["ordinary"]
        weights = _ACROSS_TILES if any(size > 32 for item in candidate.drawn.case.inputs for size in item.sizes) else {}

        def promise(name: str) -> float:
            return self._coverage.novelty_of_values(name, candidate.conditions) * weights.get(name, 1)

        while len(classes) < count:
            pool = values.MODERATE if gradients and len(classes) == 2 else _VALUE_POOL
            options = rng.sample([name for name in pool if name not in classes[1:]], 6)
            classes.append(max(options, key=promise))
        return [Recipe(name, upstreams.in_any_layout(rng.getrandbits(32), rng.randrange(60))) for name in classes]
