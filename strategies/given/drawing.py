"""What the public strategies share: answers that come from Hypothesis, and values that it can shrink."""

import functools
from collections.abc import Sequence

import torch
from hypothesis import strategies as st

from difftest.core import dtypes
from difftest.core.errors import UsageError, first_line
from difftest.strategies import public
from difftest.strategies.choices import Source
from difftest.strategies.given import provider
from difftest.strategies.tensor import values as recipes

# A simplification is one of the first few of this many answers: rare while generating, and where shrinking leads.
_ANSWERS = 256
_MOST_DIGITS = 3
_SMALL_SIZES = 8


@functools.cache
def _index(count: int) -> st.SearchStrategy[int]:
    # Not `integers`, which favours the ends of a range.
    return st.sampled_from(range(count))


def source(draw: st.DrawFn) -> Source:
    return lambda count: draw(_index(count))


def shrinkable_size(draw: st.DrawFn, size: int) -> int:
    """Nearly always the size itself. Without this, shrinking would stop at the least size of the pool it came from."""
    answer = draw(_index(_ANSWERS))
    return min(size, answer + 1) if answer < _SMALL_SIZES else size


def value_classes(given: public.Names) -> list[str]:
    return public.known_names("value class", given, recipes.VALUE_CLASSES)


def recipe(draw: st.DrawFn, classes: Sequence[str]) -> recipes.Recipe:
    pool = classes or (*recipes.POOL, "masked")
    return recipes.Recipe(pool[draw(_index(len(pool)))], draw(provider.SEEDS))


def device(given: torch.device | str) -> torch.device:
    try:
        return torch.device(given)
    except (RuntimeError, TypeError) as error:
        raise UsageError(f"device= {given!r} is no device: {first_line(error)}") from error


def shrinkable(draw: st.DrawFn, value: torch.Tensor, classes: Sequence[str]) -> torch.Tensor:
    """Nearly always the value itself. As Hypothesis shrinks, its elements get fewer digits and then become ones.

    A seed gives all of a tensor's elements at once, so these answers are what lets one element be kept and the rest go.
    """
    if not value.numel():
        return value
    # Hypothesis often draws a zero, so the first answer must be one as well before the others count.
    untouched, digits, *halves = (draw(_index(_ANSWERS)) for _ in range(2 + (value.numel() - 1).bit_length()))
    if untouched:
        return value
    flat = value.to(dtypes.wide(value.dtype)).flatten()
    # Ones would break the promise of a class such as `negative` or `tiny`.
    plain = flat.new_ones(()) if not classes or {"ordinary", "positive"} & {*classes} else flat[0]
    kept = torch.full_like(flat, digits > 0, dtype=torch.bool)
    index = torch.arange(len(flat))
    for bit, answer in enumerate(halves):
        if answer < 2:  # keeps the half of the elements whose index has this bit
            kept &= (index >> bit) % 2 == answer
    flat = flat.where(kept, plain)
    if digits <= _MOST_DIGITS and value.is_floating_point():
        step = 10 ** (flat.abs().log10().floor() - max(digits, 1) + 1)
        rounded = (flat / step).round() * step
        flat = rounded.where(rounded.abs() <= dtypes.limits(value.dtype).max, flat)
    return flat.view(value.shape).to(value.dtype)
