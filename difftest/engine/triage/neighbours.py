"""Learns a failure's triggers, by running the neighbours of its smallest case."""

from difftest.core import triggers
from difftest.core.triggers import REFUSED, Features, Trigger
from difftest.engine.execution.trials import Result
from difftest.engine.reduce.passes import signature
from difftest.engine.reduce.reducer import Reducer
from difftest.semantics.features import VALUE_FEATURES, surroundings
from difftest.strategies import edits
from difftest.strategies.tensor.values import Recipe

_PLAIN_VALUES = ("ordinary", "ordinary", "positive", "negative", "ordinary")
_MOST_TO_BUILD = 22


def learn_triggers(reducer: Reducer) -> tuple[Trigger, ...]:
    """Varies one thing at a time, to see what the failure needs."""
    needed = reducer.best.features
    if REFUSED in needed:  # eager's error says what it needs, and each neighbour would cost a build
        return (Trigger(REFUSED, "in", (True,)),)
    plain = [reducer.run(Recipe(name, seed)) for seed, name in enumerate(_PLAIN_VALUES) if not reducer.late]
    any_values = reducer.note(failure for result in plain for failure in result.failures)
    passes = [result.passes[0] for result in _neighbours(reducer) if result.passes and not result.failures]
    passes.sort(key=lambda passed: sum(passed[name] != needed.get(name) for name in passed))
    if any_values:
        # Ordinary values fail too, so whichever values happen to pass explain nothing.
        passes = [_only(passed, of_values=False) for passed in passes]
    else:
        passes = [*(_only(passed, of_values=True) for result in plain for passed in result.passes), *passes]
    # The reducer has tried the case without each part of its context.
    context = (Trigger(name, "in", (True,)) for name in surroundings(reducer.best.case))
    return *context, *triggers.learn([*reducer.failing, needed], passes)


def _neighbours(reducer: Reducer) -> list[Result]:
    """The results of the cases that are one edit away, in either direction. Reducing has run the simpler ones."""
    best = reducer.best.drawn
    if not best.answers or reducer.late:
        return []
    around = reducer.replay(reducer.with_edits(edits.neighbours(best.choices[-1])))
    untried = [drawn for drawn in around if drawn.case not in reducer.results]
    reducer.attempt(untried[:_MOST_TO_BUILD] if reducer.builds else untried)
    cases = [drawn.case for drawn in (*around, *reducer.replay(signature.single_edits(best)))]
    return [reducer.results[case] for case in cases if case in reducer.results]


def _only(features: Features, of_values: bool) -> Features:
    return {name: value for name, value in features.items() if (name in VALUE_FEATURES) == of_values}
