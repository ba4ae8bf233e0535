"""What `sizes=` and `max_elements=` allow. They are applied to sizes, before any tensor is made."""

import bisect
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from difftest.core.errors import UsageError
from difftest.strategies.choices import Choice, Rejected

# The sizes that one dimension may have, in rising order. None allows any.
Allowed = Sequence[int] | None
_EXAMPLE = "such as range(16, 513, 16) for every size, or {'x': (None, range(16, 513, 16))} for an argument's last two"


class WrongSize(Rejected):
    """An input has a size that `sizes=` rules out. The generator draws again with `nearest` in its place."""

    def __init__(self, size: int, nearest: int) -> None:
        super().__init__(f"sizes= does not allow {size}")
        self.size, self.nearest = size, nearest

    def mended(self, made: Mapping[str, Choice]) -> dict[str, Any]:
        """The answers that gave this size, changed so that they give the nearest allowed one."""
        sized = {name: choice for name, choice in made.items() if choice.kind in ("size", "shape")}
        drawn = [size for choice in sized.values() for size in choice.sizes]
        # A size that was not drawn is a multiple of one that was, as a head is of its half.
        old = max((size for size in drawn if size == self.size or (size and self.size % size == 0)), default=None)
        if old is None:
            return {}
        new = self.nearest if old == self.size else max(self.nearest * old // max(self.size, 1), 1)
        # Only the latest, since earlier dimensions may be equal to it by chance.
        name = next(name for name in reversed(sized) if old in sized[name].sizes)
        if sized[name].kind == "size":
            return {name: new}
        shape = list(sized[name].sizes)
        shape[len(shape) - 1 - shape[::-1].index(old)] = new
        return {name: tuple(shape)}


@dataclass(frozen=True, slots=True)
class Limits:
    """Part of a `Scope`. `Draw` holds every input to it, whether the search or the reducer asked for that input."""

    every: Allowed = None
    # By an input's name, what each of its last dimensions may be.
    named: tuple[tuple[str, tuple[Allowed, ...]], ...] = ()
    max_elements: int | None = None

    @classmethod
    def of(cls, sizes: Any, max_elements: Any) -> "Limits":
        """The limits that a user wrote."""
        if max_elements is not None and (type(max_elements) is not int or max_elements < 1):
            raise UsageError(f"max_elements= takes a whole number of 1 or more, not {max_elements!r}")
        if not isinstance(sizes, Mapping):
            return cls(_allowed(sizes), (), max_elements)
        for name, dims in sizes.items():
            if not isinstance(name, str) or not isinstance(dims, tuple):
                raise UsageError(f"sizes= needs a tuple for each argument's name, {_EXAMPLE}; got {name!r}: {dims!r}")
        return cls(None, tuple((name, tuple(map(_allowed, dims))) for name, dims in sizes.items()), max_elements)

    def require(self, name: str, sizes: Sequence[int]) -> None:
        """Raises `Rejected` unless the input `name` may have these sizes."""
        dims = dict(self.named).get(name, [self.every] * len(sizes))
        if len(sizes) < len(dims):
            raise Rejected(f"sizes= gives {name} {len(dims)} dimensions or more")
        for size, allowed in zip(reversed(sizes), reversed(dims), strict=False):
            if allowed is not None and size not in allowed:
                # The next one up. Sizes below them all spread over the first few, or they would all become the least.
                index = bisect.bisect(allowed, size) or size % 4
                raise WrongSize(size, allowed[min(index, len(allowed) - 1)])
        if self.max_elements is not None and math.prod(sizes) > self.max_elements:
            raise Rejected(f"{name} has more than max_elements=")

    @property
    def names(self) -> Collection[str]:
        return [name for name, _ in self.named]


def _allowed(given: Any) -> Allowed:
    if given is None:
        return None
    if isinstance(given, range):
        found: Sequence[int] = given if given.step > 0 else given[::-1]
    else:
        listed = list(given) if isinstance(given, Iterable) else [given]
        found = tuple(sorted(set(listed))) if all(type(size) is int for size in listed) else ()
    if not found or found[0] < 0:
        raise UsageError(f"sizes= takes whole numbers of 0 or more, {_EXAMPLE}; got {given!r}")
    return found
