"""Learns a failure's triggers from the neighbours of its smallest case, and tests them from both sides."""

import functools
import random
from collections.abc import Iterator, Sequence

import torch

from difftest.core import dtypes, triggers
from difftest.core.finding import Sample
from difftest.core.triggers import REFUSED, Features, Trigger
from difftest.core.verdict import LOUD
from difftest.engine.execution.trials import Result
from difftest.engine.reduce.carrying import widened
from difftest.engine.reduce.passes import signature
from difftest.engine.reduce.reducer import Reducer, edited
from difftest.engine.workers.executor import Executor
from difftest.semantics import features
from difftest.semantics.features import VALUE_FEATURES
from difftest.strategies import edits
from difftest.strategies.choices import Lean
from difftest.strategies.generators import Answers, Drawn
from difftest.strategies.tensor.values import Recipe

_PLAIN_VALUES = ("ordinary", "ordinary", "positive", "negative", "ordinary")
_MOST_TO_BUILD = 22
# Fresh cases that are drawn; and that are run on each side of the triggers, without builds and with them.
_FRESH_DRAWS, _FRESH, _FRESH_TO_BUILD = 48, 12, 6
_BISECTIONS = 5
_EXTREME_OCTAVES = 6  # a magnitude that is further from 1 may have a threshold worth finding


def learn_triggers(reducer: Reducer) -> tuple[Trigger, ...]:
    """Varies one thing at a time, to see what the failure needs, and then several."""
    needed = reducer.best.features
    if REFUSED in needed:  # eager's error says what it needs, and each neighbour would cost a build
        return (Trigger(REFUSED, "in", (True,)),)
    plain = [reducer.run(Recipe(name, seed)) for seed, name in enumerate(_PLAIN_VALUES) if not reducer.late]
    any_values = reducer.note(failure for result in plain for failure in result.failures)
    # Where ordinary values fail too, whichever values happen to pass explain nothing.
    of_values = [] if any_values else [*plain, *_other_values(reducer)]
    near = _passes(_neighbours(reducer), needed)

    def learnt() -> tuple[Trigger, ...]:
        near.sort(key=functools.partial(_distance, needed))
        passes = [_only(passed, of_values=True) for result in of_values for passed in result.passes]
        passes += [_only(passed, of_values=False) if any_values else passed for passed in near]
        return triggers.learn([*reducer.failing, needed], passes)

    first = learnt()
    arguments, fresh = _other_arguments(reducer, first), _fresh(reducer, first)
    reducer.attempt([*arguments, *fresh], noting=False)
    for result in _results(reducer, arguments):
        reducer.note(result.failures)
    near += _passes(_results(reducer, arguments), needed)
    _note_fresh_failures(reducer, fresh, first)
    passes = [_only(passed, of_values=False) for passed in _passes(_results(reducer, fresh), needed)]
    failing = [*reducer.failing, needed]
    # The reducer has tried the case without each part of its context.
    context = (Trigger(name, "in", (True,)) for name in features.surroundings(reducer.best.case))
    return *context, *triggers.positive(triggers.tightened(learnt(), failing, passes), failing)


def _other_values(reducer: Reducer) -> Iterator[Result]:
    """The smallest case with the other sign, and with its extreme values moved towards 1 until it passes."""
    sample = reducer.best.sample

    def run(sign: int, power: float) -> tuple[Result, bool]:
        moved = tuple(_moved(value, sign, power) for value in sample.values)
        result = reducer.run(Sample(moved, sample.seed, valid=False))
        return result, reducer.note(result.failures)

    if reducer.late or len(reducer.best.case.steps) > 1:  # each run of a sequence costs a build
        return
    yield run(-1, 1.0)[0]
    passes, fails = 0.0, 1.0
    extreme = any(_extreme(value).any() for value in sample.values if dtypes.inexact(value.dtype))
    for _ in range(_BISECTIONS if extreme else 0):
        result, failed = run(1, power := (passes + fails) / 2)
        passes, fails = (passes, power) if failed else (power, fails)
        yield result


def _extreme(value: torch.Tensor) -> torch.Tensor:
    octaves = widened(value).abs().log2().abs()
    return octaves.isfinite() & (octaves > _EXTREME_OCTAVES)


def _moved(value: torch.Tensor, sign: int, power: float) -> torch.Tensor:
    if not dtypes.inexact(value.dtype):
        return value * sign if value.dtype.is_signed else value
    wide = widened(value)
    return (sign * torch.where(_extreme(value), wide.sgn() * wide.abs() ** power, wide)).to(value.dtype)


def _neighbours(reducer: Reducer) -> list[Result]:
    """The results of the cases that are one edit away, in either direction. Reducing has run the simpler ones."""
    best = reducer.best.drawn
    if not best.answers or reducer.late:
        return []
    around = reducer.replay(reducer.with_edits(edits.neighbours(best.choices[-1])))
    untried = [drawn for drawn in around if drawn.case not in reducer.results]
    reducer.attempt(untried[:_MOST_TO_BUILD] if reducer.builds else untried)
    return _results(reducer, [*around, *reducer.replay(signature.single_edits(best))])


def _other_arguments(reducer: Reducer, learnt: Sequence[Trigger]) -> list[Drawn]:
    """For each argument that matters, a case with each class of value that has not been tried."""
    names = [trigger.feature for trigger in learnt if trigger.test == "not in"]
    if not (names and reducer.best.drawn.answers) or reducer.late:
        return []
    found: dict[tuple[str, object], Drawn] = {}
    for drawn in reducer.replay(reducer.with_edits(edits.other_arguments(reducer.best.drawn.choices[-1]))):
        seen = features.of_signature(drawn.case)
        for name in (name for name in names if seen.get(name) != reducer.best.features.get(name)):
            found.setdefault((name, seen.get(name)), drawn)
    return [drawn for drawn in found.values() if drawn.case not in reducer.results][:_FRESH]


def _fresh(reducer: Reducer, learnt: Sequence[Trigger]) -> list[Drawn]:
    """Cases with many answers drawn anew: some that meet the triggers, and some that miss one."""
    best = reducer.best
    built_singly = reducer.builds and (best.verdict.kind in LOUD or best.case.context.alone)
    if len(best.drawn.answers) != 1 or built_singly or best.verdict.fatal or reducer.warmed or reducer.late:
        return []
    drawn = [drawn for drawn in reducer.replay(_redrawn(reducer)) if drawn.case not in reducer.results]
    missed = [len(_missed(learnt, case)) for case in drawn]
    most = _FRESH_TO_BUILD if reducer.builds else _FRESH
    sides = ([case for case, count in zip(drawn, missed, strict=True) if count == side] for side in (0, 1))
    return [case for side in sides for case in side[:most]]


def _redrawn(reducer: Reducer) -> Iterator[Answers]:
    best, rng = reducer.best.drawn, random.Random(reducer.best.case.digest)
    for _ in range(_FRESH_DRAWS):
        kept = edits.half_kept(best.choices[0], rng)
        if proposed := reducer.client.call(Executor.propose, best.op, rng.getrandbits(32), kept, Lean()):
            yield edited(best.answers, proposed.answers[0])


def _note_fresh_failures(reducer: Reducer, fresh: Sequence[Drawn], learnt: Sequence[Trigger]) -> None:
    """A trigger is given up only if most cases that miss it fail too, since a few may have met another bug."""
    groups: dict[tuple[Trigger, ...], list[Result]] = {}
    for drawn in fresh:
        groups.setdefault(_missed(learnt, drawn), []).extend(_results(reducer, [drawn]))
    for missed, results in groups.items():
        failures = [failure for result in results for failure in filter(reducer.keeps, result.failures)]
        if not missed or len(failures) > max(len(_passes(results, reducer.best.features)), 1):
            reducer.note(failures)


def _missed(learnt: Sequence[Trigger], drawn: Drawn) -> tuple[Trigger, ...]:
    seen = features.of_signature(drawn.case)
    return tuple(trigger for trigger in learnt if trigger.feature in seen and not trigger.holds(seen))


def _results(reducer: Reducer, cases: Sequence[Drawn]) -> list[Result]:
    return [reducer.results[drawn.case] for drawn in cases if drawn.case in reducer.results]


def _passes(results: Sequence[Result], needed: Features) -> list[Features]:
    """For each case that passed on all its values, the check that is most like the failure."""
    distance = functools.partial(_distance, needed)
    found = (min(result.passes, key=distance) for result in results if result.passes and not result.failures)
    # An empty input has no value to get wrong, so its passing needs no explanation.
    return [passed for passed in found if needed["an empty input"] or not passed["an empty input"]]


def _distance(needed: Features, passed: Features) -> int:
    return sum(passed[name] != needed.get(name) for name in passed)


def _only(seen: Features, of_values: bool) -> Features:
    return {name: value for name, value in seen.items() if (name in VALUE_FEATURES) == of_values}
