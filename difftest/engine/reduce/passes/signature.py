"""The pass that simplifies a case's sizes, layouts, dtypes, arguments and steps."""

import itertools
from collections.abc import Sequence

from difftest.engine.reduce.reducer import Reducer, edited, size
from difftest.strategies import edits
from difftest.strategies.choices import changes
from difftest.strategies.generators import Answers, Drawn

# Where candidates must be built, a round is one build of at most so many.
_PER_ROUND = 16
_ROUNDS_OF_BUILDS = 7
_ROUNDS_WITHOUT_BUILDS = 40
_UNUSUAL_STEPS = (19, 36, 80)


def simplest(reducer: Reducer) -> None:
    """The first round makes bold edits of many answers. Later rounds edit one answer at a time."""
    if _needs_its_earlier_call(reducer):
        return
    winners: list[Answers] = []
    for round_ in range(_ROUNDS_OF_BUILDS if reducer.builds else _ROUNDS_WITHOUT_BUILDS):
        drawn = reducer.best.drawn
        if not drawn.answers or reducer.late:
            return
        if round_:
            wanted = [*_combined(drawn.answers, winners), *single_edits(drawn)]
        else:
            wanted = reducer.with_edits(edits.sweeps(drawn.choices[0], reducer.best.verdict.kind == "gradient"))
        candidates = reducer.smaller(wanted)
        if reducer.builds:
            found = reducer.attempt(candidates[:_PER_ROUND])
        else:
            found = reducer.attempt(sorted(candidates, key=size), first_only=True)
        untried = reducer.builds and len(candidates) > _PER_ROUND
        if round_ and not found and not untried:
            return
        reducer.chain += found[:1]
        winners = [tuple(map(changes, drawn.answers, failure.drawn.answers)) for failure in found[1:]]


def _needs_its_earlier_call(reducer: Reducer) -> bool:
    """Whether a kernel fails only after a call of the same shape. If not, the best case becomes a single call.

    Such a kernel remembers every shape that it has met. So the last call is tried alone at sizes that are unlikely to
    have been drawn, and a sequence that is needed is left as it is: at a smaller shape it could fail for an older call.
    """
    drawn = reducer.best.drawn
    if len(drawn.answers) < 2 or reducer.builds or reducer.client.traits.dynamic:
        return False
    (last,) = _only_steps(drawn.answers, [len(drawn.answers) - 1])
    choices = drawn.choices[-1]
    moved = [({**last, **edits.with_largest(choices, edits.largest(choices) + more)},) for more in _UNUSUAL_STEPS]
    found = reducer.attempt(reducer.replay(moved), first_only=True)
    found = [failure for failure in found if not failure.verdict.evidence.relation]  # that is a second call too
    reducer.chain += found[:1]
    return not found


def shortest_sequences(answers: Answers) -> list[Answers]:
    """The last step alone, and then after only the first."""
    last = len(answers) - 1
    return [_only_steps(answers, kept) for kept in ([last], [0, last])[: max(last, 0)]]


def _only_steps(answers: Answers, kept: Sequence[int]) -> Answers:
    first, *later = ({**answers[0], **answers[index]} for index in kept)
    return first, *(changes(first, step) for step in later)


def single_edits(drawn: Drawn) -> list[Answers]:
    """The answers with one step dropped, or with one answer simplified."""
    answers, count = drawn.answers, len(drawn.answers)
    found = [_only_steps(answers, [i for i in range(count) if i != dropped]) for dropped in range(count - 1)]
    for step, choices in enumerate(drawn.choices):
        own = {name: choice for name, choice in choices.items() if step == 0 or name in answers[step]}
        found += [
            (*answers[:step], {k: v for k, v in answers[step].items() if k != name}, *answers[step + 1 :])
            for name in own
            if step
        ]
        # The boldest edit of every answer before the second of any, in case the round has no room for all.
        groups = [list(group) for _, group in itertools.groupby(edits.simpler(own), key=lambda edit: [*edit])]
        found += [edited(answers, edit, step) for row in itertools.zip_longest(*groups) for edit in row if edit]
    return found


def _combined(answers: Answers, winners: Sequence[Answers]) -> list[Answers]:
    """The last round's other successes, laid on top of the best: all of them, and then half."""
    found = []
    for some in (winners, winners[: len(winners) // 2], winners[len(winners) // 2 :]):
        merged = answers
        for winner in reversed(some):
            if len(winner) == len(answers):
                merged = tuple({**step, **_no_larger(step, edit)} for step, edit in zip(merged, winner, strict=True))
        found.append(merged)
    return found


def _no_larger(answers: edits.Edit, edit: edits.Edit) -> edits.Edit:
    """Two edits of one shape shrink different dimensions; keep both."""
    merged = dict(edit)
    for name, value in edit.items():
        if name.endswith(" sizes") and isinstance(old := answers.get(name), tuple):
            merged[name] = tuple(map(min, old, value)) if len(old) == len(value) else old
    return merged
