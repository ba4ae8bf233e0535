"""Passes that take calls out of a program."""

from collections.abc import Iterable

from difftest.engine.reduce.passes import signature
from difftest.engine.reduce.reducer import Reducer, size
from difftest.strategies import edits
from difftest.strategies.generators import Answers
from difftest.strategies.program import wiring


def fewest(reducer: Reducer) -> None:
    """Leaves as few calls as fail, with a stand-in for each call that only has to be there."""
    if not _is_program(reducer):
        return
    for shorter in signature.shortest_sequences(reducer.best.drawn.answers):
        if _take(reducer, [shorter]):
            break
    piece(reducer)
    while len(reducer.best.case.calls) > 1:
        drawn = reducer.best.drawn
        dropped = _rewired(reducer, wiring.shorter(drawn.answers[0]["wiring"]))
        if not (_take(reducer, dropped) or stand_in(reducer)):
            return


def stand_in(reducer: Reducer) -> bool:
    """Replaces one call of a program by the stand-in operator."""
    return _take(reducer, reducer.with_edits(edits.stand_ins(reducer.best.drawn.choices[0])))


def piece(reducer: Reducer) -> bool:
    """Tries single calls and pairs. A call that is wrong alone is the cause, however its error showed further on."""
    if not _is_program(reducer):
        return False
    # Single calls are tried again, since the values that reach them may have changed.
    reducer.results = {case: result for case, result in reducer.results.items() if len(case.calls) > 1}
    return _take(reducer, _rewired(reducer, wiring.pieces(reducer.best.drawn.answers[0]["wiring"])), any_kind=True)


def _is_program(reducer: Reducer) -> bool:
    answers = reducer.best.drawn.answers
    return bool(answers) and len(reducer.best.case.calls) > 1 and "wiring" in answers[0]


def _rewired(reducer: Reducer, wirings: Iterable[wiring.Wiring]) -> list[Answers]:
    return reducer.with_edits({"wiring": nodes} for nodes in wirings)


def _take(reducer: Reducer, wanted: Iterable[Answers], any_kind: bool = False) -> bool:
    """Moves to the smallest candidate that fails. With `any_kind`, a single call may fail in another way."""
    candidates = reducer.smaller(wanted)
    # Sequences are built one by one, so the smallest that fails saves building the rest.
    found = reducer.attempt(sorted(candidates, key=size), first_only=len(reducer.best.case.steps) > 1)
    if any_kind and not any(len(failure.case.calls) == 1 for failure in found):
        for single in (drawn.case for drawn in candidates if len(drawn.case.calls) == 1):
            if (result := reducer.results.get(single)) and result.failures:
                reducer.chain, reducer.alike = result.failures[:1], result.failures[:1]
                return True
    reducer.chain += found[:1]
    return bool(found)
