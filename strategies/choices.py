"""Named choices: all that a rule's result depends on.

A rule asks for each choice by name. Hypothesis or a seeded generator answers when drawing; when reducing,
edited answers are replayed through the same rule, so that every candidate is valid by construction.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from difftest.core.case import Case

T = TypeVar("T")
# Gives an index below its argument. Index 0 must always stand for the simplest answer.
Source = Callable[[int], int]


class Rejected(Exception):
    """These choices lead to no valid case."""


@dataclass(frozen=True, slots=True)
class Choice:
    # "option", "number", "dtype", "size", "shape", "layout", "wiring" or "witnesses"; or "bound" where an
    # earlier call of a program left nothing to choose.
    kind: str
    value: Any
    # What else it could be, simplest first. For a size or shape: the limits (see `Draw`).
    domain: Sequence[Any]


class Choices:
    """Answers from `given` where it has them, else from `source`, else the simplest."""

    def __init__(
        self, source: Source | None = None, given: Mapping[str, Any] | None = None, faithful: bool = False
    ) -> None:
        self.faithful = faithful  # keep all that a record says, its sizes included
        self.source = source
        self.given = given or {}
        self.made: dict[str, Choice] = {}
        self.parts: tuple[Case, ...] = ()  # for a program, each call as its rule drew it

    def one_of(self, pool: Sequence[T]) -> T:
        """An answer that is not remembered. Repeat an entry of `pool` to make it likelier."""
        return pool[self.source(len(pool)) if self.source and len(pool) > 1 else 0]

    def chance(self, percent: int) -> bool:
        return self.source is not None and self.source(100) >= 100 - percent

    def make(self, name: str, kind: str, domain: Sequence[Any], draw: Callable[[], T], fit: Callable[[Any], T]) -> T:
        """The answer for `name`. `fit` adapts a given answer, which other edits may have made invalid."""
        if name not in self.made:
            self.made[name] = Choice(kind, fit(self.given[name]) if name in self.given else draw(), domain)
        answer: T = self.made[name].value
        return answer

    def bind(self, name: str, value: T) -> T:
        """An answer that is forced. It is kept, for the day that the reducer sets it free."""
        answer: T = self.made.setdefault(name, Choice("bound", value, ())).value
        return answer

    def answers(self) -> dict[str, Any]:
        return {name: choice.value for name, choice in self.made.items()}


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """The answers that differ. They are compared as they are written, since 1 == 1.0 == True."""
    others = ((name, value) for name, value in new.items() if old.get(name) is not value)
    return {name: value for name, value in others if repr(old.get(name)) != repr(value)}
