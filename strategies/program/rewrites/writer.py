"""What patterns are written with, and the list of them."""

import math
from collections.abc import Callable
from typing import TypeVar

import torch

from difftest.core.context import settings
from difftest.strategies.choices import Choices, Needs
from difftest.strategies.program.sketch import Sketch, Term

T = TypeVar("T")
_SIZES = (2, 2, 3, 3, 4, 4, 5, 6, 8, 8, 16, 17)


class Writer:
    """What a pattern is written with. With `square`, all sizes are equal, so that a wrong dimension still fits."""

    def __init__(self, sketch: Sketch, choices: Choices, dtype: torch.dtype, square: bool) -> None:
        self.dtype, self.call, self.chance = dtype, sketch.call, choices.chance
        self._sketch, self._choices = sketch, choices
        self.needs = Needs()
        self._only = self.pick(2, 3, 3, 4, 4) if square else None

    def pick(self, *options: T) -> T:
        return self._choices.one_of(options)

    def either(self, *forms: Callable[[], T]) -> T:
        """Writes one of these forms."""
        return self.pick(*forms)()

    def sizes(self, count: int) -> list[int]:
        """Sizes of 2 or more. Only the last two may be long."""
        return [self._only or self.pick(*_SIZES[: None if left <= 2 else 6]) for left in range(count, 0, -1)]

    def input(self, *sizes: int, dtype: torch.dtype | None = None) -> Term:
        return self._sketch.input(sizes, dtype or self.dtype)

    def rows(self) -> tuple[Term, int]:
        """An input of two or three dimensions, and the length of its rows."""
        sizes = self.sizes(self.pick(2, 3))
        return self.input(*sizes), sizes[-1]

    def number(self, value: float) -> Term:
        return self.call("full", [], value, dtype=self.dtype)

    def scale(self) -> float:
        return self.pick(2.0, 8.0, math.sqrt(8), math.sqrt(3), 0.125, 0.5)

    def activated(self, x: Term) -> Term:
        return self.call(self.pick("relu", "gelu", "silu", "sigmoid", "tanh", "hardswish", "leaky_relu", "hardtanh"), x)

    def prefer(self, *kinds: torch.dtype) -> None:
        """Mostly makes one of these the dtype of the inputs to come, since the rewrite takes no other."""
        allowed = [kind for kind in kinds if kind in self._sketch.growth.scope.dtypes]
        if allowed and self.dtype not in allowed and self.chance(85):
            self.dtype = self.pick(*allowed)

    def under(self, names: tuple[str, ...], public_names: bool | None = None) -> None:
        """Asks for the settings that the rewrite needs. Freezing needs a module without gradients too."""
        self.needs.settings, self.needs.public_names = names, public_names
        if settings.FREEZING in names:
            self.needs.gradients = False

    def show(self, *terms: Term) -> None:
        """Returns these too, although later lines read them."""
        for line in (term.line for term in terms if term.line):
            line.shown = True


Pattern = Callable[[Writer], object]
PATTERNS: list[Pattern] = []  # each as often as its weight


def pattern(weight: int = 1) -> Callable[[Pattern], Pattern]:
    def register(function: Pattern) -> Pattern:
        PATTERNS.extend([function] * weight)
        return function

    return register
