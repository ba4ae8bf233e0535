"""Named choices: all that a rule's result depends on.

A rule asks for each choice by name. Hypothesis or a seeded generator answers when drawing; when reducing,
edited answers are replayed through the same rule, so that every candidate is valid by construction.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from difftest.core.case import Case

T = TypeVar("T")
# Gives an index below its argument. Index 0 must always stand for the simplest answer.
Source = Callable[[int], int]
# The kind of a choice decides how it is edited. It is "bound" where a program's earlier call left nothing to choose.
Kind = Literal[
    "option", "number", "dtype", "size", "shape", "layout", "example", "wiring", "witnesses", "bound", "context"
]


class Rejected(Exception):
    """These choices lead to no valid case."""


@contextmanager
def rejecting(what: str, *errors: type[Exception]) -> Iterator[None]:
    """Turns these errors into `Rejected`."""
    try:
        yield
    except errors as error:
        raise Rejected(f"{what}: {error}") from error


@dataclass(frozen=True, slots=True)
class Choice:
    """One answer that a rule was given. `Choices` keeps it, and `edits` proposes others in its place."""

    kind: Kind
    value: Any
    domain: Sequence[Any]  # the possible answers, simplest first, or the limits of a size or shape

    @property
    def sizes(self) -> tuple[int, ...]:
        """The sizes that it chose, if any."""
        if self.kind == "size":
            return (self.value,)
        return self.value if self.kind == "shape" else ()


@dataclass(frozen=True, slots=True)
class Lean:
    """The kind of case that a planner wants next. Like a record, it changes only the odds."""

    scale: str = "small"  # or "tiles", "grid", "wide", "one token" or "vocabulary"; see `tensor.sizes`
    layouts: str = "any"  # or "mostly contiguous", "dense" (contiguous, but often unaligned) or "contiguous"


@dataclass(slots=True)
class Needs:
    """What must surround a program for its pattern to be rewritten. It too changes only the odds."""

    settings: tuple[str, ...] = ()
    gradients: bool | None = None  # None if either will do
    public_names: bool | None = None


class Choices:
    """Answers the questions of one draw: from `given` if it can, else from `source`, else with the simplest answer."""

    def __init__(
        self,
        source: Source | None = None,
        given: Mapping[str, Any] | None = None,
        faithful: bool = False,
        lean: Lean | None = None,
    ) -> None:
        self.lean = lean or Lean()
        self.faithful = faithful  # keep all that a record says, its sizes included
        self.source = source
        self.given = given or {}
        self.made: dict[str, Choice] = {}
        self.parts: tuple[Case, ...] = ()  # for a program, each call as its rule drew it
        self.with_formulas: Case | None = None  # and the program before its formulas were worked out
        self.needs = Needs()

    def one_of(self, pool: Sequence[T]) -> T:
        """An answer that is not remembered. Repeat an entry of `pool` to make it likelier."""
        return pool[self.source(len(pool)) if self.source and len(pool) > 1 else 0]

    def chance(self, percent: int) -> bool:
        return self.source is not None and self.source(100) >= 100 - percent

    def make(self, name: str, kind: Kind, domain: Sequence[Any], draw: Callable[[], T], fit: Callable[[Any], T]) -> T:
        """The answer for `name`. `fit` adapts a given answer, which other edits may have made invalid."""
        if name not in self.made:
            self.made[name] = Choice(kind, fit(self.given[name]) if name in self.given else draw(), domain)
        answer: T = self.made[name].value
        return answer

    def option(self, name: str, pool: Sequence[T], kind: Kind = "option") -> T:
        """One of `pool`, remembered under `name`."""
        return self.make(name, kind, pool, lambda: self.one_of(pool), lambda given: given if given in pool else pool[0])

    def bind(self, name: str, value: T) -> T:
        """Records a forced answer, which still applies if the reducer drops the call that forced it."""
        answer: T = self.made.setdefault(name, Choice("bound", value, ())).value
        return answer

    def answers(self) -> dict[str, Any]:
        return {name: choice.value for name, choice in self.made.items()}


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """The answers that differ. They are compared as they are written, since 1 == 1.0 == True."""
    others = ((name, value) for name, value in new.items() if old.get(name) is not value)
    return {name: value for name, value in others if repr(old.get(name)) != repr(value)}
