"""The Python around a program's calls: how they are spelled, graph breaks, and state that changes between calls."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from difftest.core.case import Call, InputRef, ResultRef
from difftest.core.context import holders
from difftest.core.context.data import PLAIN, Change, Spelling
from difftest.core.text import literals, public_names
from difftest.semantics import declarations, operators
from difftest.strategies.context.probe import Probe
from difftest.strategies.context.questions import Questions
from difftest.strategies.program.patterns import kind_of

_SPELLED = 85  # percent of the calls of a program that has public names at all
_KEYWORDS_IN_PATTERNS = 20  # percent of the patterns that need public names
_TRIES = 4  # to find a spelling, or a change, that eager takes
_MOST_OTHERS = 6
_CHANGE = "a change"
_OF_CHANGE = ("change in", "changed argument", "changed from", "changed holder", "changed wrapper", "changed twice")


def spellings(probe: Probe, questions: Questions, wanted: bool) -> tuple[Spelling, ...]:
    found, needed = [], bool(questions.choices.needs.public_names)
    # Several passes raise an error on keywords, which would hide what they do to the numbers.
    positional = needed and not questions.choices.chance(_KEYWORDS_IN_PATTERNS)
    for place in questions.calls:
        name = questions.about(place, "spelled as")
        spelled = wanted and (needed or questions.choices.chance(_SPELLED))
        pool = _ways(probe.case.calls[place]) if spelled or name in questions.choices.given else []
        pool = [way for way in pool if not (positional and way[1])]
        for _ in range(_TRIES):
            if (way := questions.ask(name, pool, spelled)) is None:
                break
            spelling = Spelling(place, *way)
            if probe.same_in(replace(PLAIN, spellings=(spelling,))):
                found.append(spelling)
                break
            questions.forget(name)
            pool.remove(way)
    return tuple(found)


def _ways(call: Call) -> list[tuple[str, tuple[str, ...]]]:
    """Public names, each with no keywords, with keywords for what is no tensor, and with all that it can have."""
    op = str(call.target)
    if not op.startswith("aten."):
        return []
    names = ["input" if item.name == "self" else item.name for item in operators.parameters(op)][: len(call.args)]
    tensors = [place + 1 for place, value in enumerate(call.args) if _has_tensor(value)]
    tails = dict.fromkeys(tuple(names[start:]) for start in (len(names), max(tensors, default=0), 1, 0))
    ways = ((name, tail) for tail in tails for name in public_names.of(op))
    return [(name, tail) for name, tail in ways if not tail or len(tail) <= public_names.most_keywords(name, call)]


def _has_tensor(value: Any) -> bool:
    return any(isinstance(leaf, InputRef | ResultRef) for leaf in literals.leaves(value))


def breaks(questions: Questions, wanted: bool) -> tuple[int, ...]:
    """Between calls, so that results and their aliases cross from one graph to the next."""
    places = questions.calls[:-1]
    sure = questions.choices.one_of(places) if wanted and places else None
    asked = ((place, place == sure or (wanted and questions.choices.chance(15))) for place in places)
    return tuple(place for place, here in asked if questions.flag(questions.about(place, "graph break"), here))


def change(
    probe: Probe, questions: Questions, spelled: Sequence[Spelling], ops: Collection[str], wanted: bool
) -> Change | None:
    """`ops` are the operators that an earlier call may have called instead."""
    if not questions.flag(_CHANGE, wanted):
        return None
    for _ in range(_TRIES if wanted else 1):
        found = _change(probe, questions, ops, wanted)
        if found and probe.same_in(replace(PLAIN, spellings=tuple(spelled), change=found)):
            return found
        questions.forget(*_OF_CHANGE)
    questions.forget(_CHANGE)
    return None


def _change(probe: Probe, questions: Questions, ops: Collection[str], wanted: bool) -> Change | None:
    where, what, before, holding, wrapping, twice = _OF_CHANGE
    choices, place = questions.choices, questions.some_call(where, questions.calls)
    call = probe.case.calls[place]
    others: dict[int | None, Sequence[Any]] = {None: _same_arguments(str(call.target), frozenset(ops))}
    others |= dict(enumerate(map(_other_numbers, [*call.args, *(value for _, value in call.kwargs)])))
    if not any(others.values()):
        return None
    changed = choices.option(what, [key for key, pool in others.items() if pool])
    first = choices.option(before, others[changed])
    # A second change meets what the compiler did about the first.
    second = questions.ask(twice, others[changed], wanted and choices.chance(25))
    places = [name for name in holders.HOLDERS if name != holders.TRAINING]
    if isinstance(first, bool):  # as `training` and `train` are
        places += [holders.TRAINING for _ in places]
    wrapper = choices.option(wrapping, list(holders.WRAPPERS)) if changed is None else holders.BARE
    earlier = (first,) if second is None else (first, second)
    return Change(place, changed, choices.option(holding, places), earlier, wrapper)


def _other_numbers(value: Any) -> list[bool | int | float]:
    """Numbers far from this one, near it, and equal to it but of another type or sign."""
    if isinstance(value, bool):
        return [not value]
    if type(value) not in (int, float) or not abs(value) < 2**31:
        return []
    if isinstance(value, int):
        return [value + 1, value - 1, -1 - value, float(value)]
    equal = [int(value)] if value.is_integer() else []
    return [value + 1, value / 2 + 0.125, value * (1 + 2**-10) if value else -value, *equal]


@functools.cache
def _same_arguments(op: str, ops: frozenset[str]) -> list[str]:
    """Other operators that could be called in this one's place."""

    def form(name: str) -> tuple[object, ...]:
        arguments = [(item.type, item.written) for item in operators.parameters(name)]
        return arguments, declarations.is_pointwise(name), declarations.of(name).family

    callable_ops = (other for other in ops - {op} if other.startswith("aten.") and kind_of(other))
    alike = sorted(other for other in callable_ops if form(other) == form(op))
    return alike[:: max(len(alike) // _MOST_OTHERS, 1)]
