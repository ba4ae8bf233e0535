"""A Hypothesis backend whose choices are uniform. Only this module uses the internals of Hypothesis' drawing.

Hypothesis' own backend favours small numbers and mutates earlier examples, so over half of its draws from a rule
repeat a signature. It also mixes in constants from whichever modules are loaded, which a seed does not fix.
"""

from collections.abc import Callable
from typing import Any

from hypothesis import strategies as st
from hypothesis.control import current_build_context
from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, HypothesisProvider
from hypothesis.vendor.pretty import IDKey

NAME = "difftest"
_LAST_SEED = 2**32 - 1
SEEDS = st.integers(0, _LAST_SEED)
_MOST_OPTIONS = 1024


class Uniform(HypothesisProvider):
    """Draws seeds, and indices into pools, uniformly. Every other choice is left to Hypothesis."""

    def draw_integer(self, min_value: int | None = None, max_value: int | None = None, **more: Any) -> int:
        is_index = max_value is not None and max_value < _MOST_OPTIONS and not more.get("weights")
        if min_value == 0 and (is_index or max_value == _LAST_SEED):
            assert self._random is not None and max_value is not None
            return self._random.randint(0, max_value)
        return super().draw_integer(min_value, max_value, **more)


AVAILABLE_PROVIDERS[NAME] = f"{__name__}.{Uniform.__name__}"


def print_as(drawn: object, text: Callable[[], str]) -> None:
    """Has a falsifying example show this object, which the current example has just drawn, as `text()`."""
    printers = current_build_context().known_object_printers
    printers[IDKey(drawn)].append(lambda _, printer, cycle: printer.text(text()))
