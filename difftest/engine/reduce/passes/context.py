"""The pass that takes away the settings, and the rest of a program's context, that a failure does not need."""

from collections.abc import Sequence

from difftest.engine.reduce.passes import calls
from difftest.engine.reduce.reducer import Reducer


def none(reducer: Reducer) -> None:
    """Most failures need no context at all, and without one their candidates share builds."""
    _without(reducer, _switched_on(reducer))


def fewest(reducer: Reducer) -> None:
    only_needed(reducer)
    if _switched_on(reducer):  # the context may be the whole cause, whatever the call
        calls.stand_in(reducer)


def only_needed(reducer: Reducer) -> None:
    """Drops halves of what is switched on, and then halves of each half that is needed."""
    _halve(reducer, _switched_on(reducer))


def _halve(reducer: Reducer, names: Sequence[str]) -> None:
    names = [name for name in names if name in _switched_on(reducer)]
    if not _without(reducer, names) and len(names) > 1 and not reducer.late:
        _halve(reducer, names[len(names) // 2 :])
        _halve(reducer, names[: len(names) // 2])


def _switched_on(reducer: Reducer) -> list[str]:
    choices = reducer.best.drawn.choices
    return [name for name, choice in choices[0].items() if choice.kind == "context"] if choices else []


def _without(reducer: Reducer, names: Sequence[str]) -> bool:
    if not names:
        return False
    choices = reducer.best.drawn.choices[0]
    found = reducer.attempt(reducer.smaller(reducer.with_edits([{name: choices[name].domain[0] for name in names}])))
    reducer.chain += found[:1]
    return bool(found)
