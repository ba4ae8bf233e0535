"""Layouts: how a tensor of any sizes lies in memory."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from difftest.core import strides
from difftest.core.record import TensorSpec
from difftest.core.strides import Shape
from difftest.strategies.choices import Choices

ANY = frozenset((*strides.LAYOUTS, "far"))
# No two elements at one address: for tensors that are written, or whose values depend on each other.
DISTINCT = ANY - {"zero-stride", "overlapping", "shared"}
CONTIGUOUS = frozenset({"contiguous"})
# `far` puts the last row past 2**31 elements. It reserves gigabytes of address space, so it is opt-in.
DEFAULT = ANY - {"far"}
_FAR = 2**31 + 1024
_POOL = (
    *["contiguous"] * 9,
    *["transposed", "transposed", "transposed", "zero-stride", "zero-stride", "stepped", "stepped"],
    *["offset", "offset", "channels-last", "channels-last", "channels-last", "overlapping", "far", "far", "far"],
)


@dataclass(frozen=True, slots=True)
class Layout:
    """A way to give strides to any sizes. Dimensions count from the end, so the reducer can drop a leading one."""

    order: Shape = ()  # from the outermost in memory; () is the usual order
    zero: Shape = ()  # dimensions of stride 0
    gaps: tuple[tuple[int, int], ...] = ()  # (dimension, unused elements after each step along it)
    offset: int = 0
    overlap: bool = False  # the outermost dimension slides by one element, as after `unfold`
    far: bool = False

    def strides(self, sizes: Sequence[int]) -> Shape:
        dims = range(-len(sizes), 0)
        order = [dim for dim in dims if dim not in self.order] + [dim for dim in self.order if dim in dims]
        found, step, gaps = [0] * len(sizes), 1, dict(self.gaps)
        moving = [dim for dim in order if dim not in self.zero]
        for dim in reversed(moving):
            found[dim] = step + gaps.get(dim, 0)
            step = found[dim] * max(sizes[dim], 1)
        long = [dim for dim in moving if sizes[dim] > 1]
        if self.overlap and len(long) > 1:
            found[long[0]] = found[long[-1]]
        if self.far and long:
            found[long[0]] = max(found[long[0]], -(-_FAR // (sizes[long[0]] - 1)))
        return tuple(found)

    def within(self, allowed: Collection[str]) -> "Layout":
        """This layout without the parts that are not allowed."""
        last = self.order == _from_end(strides.channels_last(len(self.order))) and len(self.order) in (4, 5)
        reordering = "channels-last" if last else "transposed"
        return Layout(
            self.order if reordering in allowed else (),
            self.zero if "zero-stride" in allowed else (),
            self.gaps if "stepped" in allowed else (),
            self.offset if "offset" in allowed else 0,
            self.overlap and "overlapping" in allowed,
            self.far and "far" in allowed,
        )

    def simpler(self) -> Iterator["Layout"]:
        plain = Layout()
        if self != plain:
            yield plain
        for part in self.__slots__:
            if (without := replace(self, **{part: getattr(plain, part)})) not in (self, plain):
                yield without


def _from_end(order: Sequence[int]) -> Shape:
    return tuple(dim - len(order) for dim in order)


def recorded(spec: TensorSpec) -> Layout:
    """A recorded tensor's stride order, zero strides and gaps, for use at other sizes."""
    rank = len(spec.sizes)
    long = [dim for dim in range(rank) if spec.sizes[dim] > 1]
    moving = sorted((dim for dim in long if spec.strides[dim]), key=lambda dim: -spec.strides[dim])
    slots = iter(moving)
    order = [next(slots) if dim in moving else dim for dim in range(rank)]
    gaps, reach, overlap = [], 1, False
    for dim in reversed(moving):
        overlap |= spec.strides[dim] < reach
        if spec.strides[dim] > reach:
            gaps.append((dim - rank, min(spec.strides[dim] - reach, 8)))
        reach = spec.strides[dim] * spec.sizes[dim]
    zero = tuple(dim - rank for dim in long if not spec.strides[dim])
    return Layout(() if order == sorted(order) else _from_end(order), zero, tuple(gaps), 0, overlap)


def draw(choices: Choices, rank: int, allowed: Collection[str]) -> Layout:
    pool = [name for name in _POOL if name in allowed and (name != "channels-last" or rank in (4, 5))]
    layout = Layout()
    if not pool:
        return layout
    if (lean := choices.lean.layouts) != "any" and "contiguous" in allowed:
        if lean == "dense" and choices.chance(45):
            return Layout(offset=choices.one_of((1, 1, 1, 2, 3, 4))).within(allowed)
        if lean != "mostly contiguous" or choices.chance(45):
            return layout
    for _ in range(2 if choices.chance(20) else 1):
        layout = _add(choices, layout, choices.one_of(pool), rank)
    return layout.within(allowed)


def _add(choices: Choices, layout: Layout, name: str, rank: int) -> Layout:
    if name == "offset":
        return replace(layout, offset=choices.one_of((1, 1, 2, 3, 8, 17)))
    if name == "contiguous" or not rank:
        return layout
    dims = list(range(-1, -rank - 1, -1))
    if name == "transposed":
        order = [dims.pop(choices.one_of(range(len(dims)))) for _ in range(rank)]
        return replace(layout, order=tuple(order[::-1] if order == sorted(order) else order))
    if name == "channels-last":
        return replace(layout, order=_from_end(strides.channels_last(rank)))
    if name == "zero-stride":
        return replace(layout, zero=tuple(dims) if choices.chance(20) else (choices.one_of(dims),))
    if name == "stepped":
        return replace(layout, gaps=((choices.one_of(dims), choices.one_of((1, 1, 2, 5))),))
    return replace(layout, far=True) if name == "far" else replace(layout, overlap=True)
