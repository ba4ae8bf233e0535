"""The shapes of `tensors`, in which a size may be a number, None, a name or a strategy."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

from hypothesis import assume
from hypothesis import strategies as st

from difftest.core.errors import UsageError
from difftest.core.strides import Shape
from difftest.strategies.choices import Choices
from difftest.strategies.draw import UNBOUNDED
from difftest.strategies.given.drawing import shrinkable_size
from difftest.strategies.tensor.sizes import MOST_ELEMENTS, Sizes

Size = int | str | st.SearchStrategy[int] | None
# Hypothesis makes this dict once for each example, so every tensor of the example sees the same sizes in it.
_NAMED: st.SearchStrategy[dict[str, int]] = st.shared(st.builds(dict), key="difftest: named sizes")
# A later tensor may put any named sizes side by side, so their product is bounded, as is a size that stands twice.
_ROOM_FOR_NAMES, _LEAST_ROOM, _MOST_SQUARED = 8 * MOST_ELEMENTS, 8, 129
_MOST_FROM_NAMES = 2**22


def read(shape: Any) -> tuple[Size, ...]:
    """A user's shape, checked. One size stands for a vector."""
    sizes = shape if isinstance(shape, Sequence) and not isinstance(shape, str) else [shape]
    return tuple(size if size is None or isinstance(size, str | st.SearchStrategy) else _whole(size) for size in sizes)


def _whole(size: Any) -> int:
    if not isinstance(size, numbers.Integral) or isinstance(size, bool) or size < 0:
        raise UsageError(f"a size is a whole number of 0 or more, None, a name or a strategy of numbers, not {size!r}")
    return int(size)


def drawn(draw: st.DrawFn, choices: Choices, shape: Sequence[Size]) -> Shape:
    """The sizes of one tensor. Those that are None or named are 1 or more."""
    named = draw(_NAMED) if any(isinstance(size, str) for size in shape) else {}
    given = [_whole(draw(size)) if isinstance(size, st.SearchStrategy) else size for size in shape]
    used = math.prod(max(size, 1) for size in (*named.values(), *given) if isinstance(size, int))
    sizes = Sizes(choices, max_elements=max(_ROOM_FOR_NAMES // used, _LEAST_ROOM))
    found = []
    for size in reversed(given):  # from the last dimension, which is where a long axis or a tail matters most
        if isinstance(size, str) and size not in named:
            most = _MOST_SQUARED if given.count(size) > 1 else UNBOUNDED
            named[size] = shrinkable_size(draw, sizes.draw(1, most))
        if isinstance(size, str):
            found.append(named[size])
        else:
            found.append(shrinkable_size(draw, sizes.draw(1, UNBOUNDED)) if size is None else size)
    assume(math.prod(named[size] for size in given if isinstance(size, str)) <= _MOST_FROM_NAMES)
    return tuple(reversed(found))
