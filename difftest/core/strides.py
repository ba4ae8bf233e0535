"""Arithmetic on sizes and strides."""

from collections.abc import Sequence

Shape = tuple[int, ...]

LAYOUTS = (
    "contiguous",
    "transposed",
    "zero-stride",
    "stepped",
    "offset",
    "channels-last",
    "overlapping",
    "shared",
)


def dense(sizes: Sequence[int], order: Sequence[int] | None = None) -> Shape:
    """Strides without gaps. `order` lists the dimensions from the outermost in memory."""
    strides, step = [0] * len(sizes), 1
    for dim in reversed(range(len(sizes)) if order is None else order):
        strides[dim] = step
        step *= max(sizes[dim], 1)
    return tuple(strides)


def channels_last(rank: int) -> Shape:
    return (0, *range(2, rank), 1)


def extent(sizes: Sequence[int], strides: Sequence[int], offset: int = 0) -> int:
    """How many elements a storage needs to hold this view."""
    if 0 in sizes:
        return offset
    return offset + 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))


def layouts(sizes: Sequence[int], strides: Sequence[int], offset: int = 0) -> frozenset[str]:
    """Which of `LAYOUTS` a view really has. The stride of a dimension of size 1 means nothing."""
    if 0 in sizes:
        return frozenset({"contiguous"})
    found = {"offset"} if offset else set()
    long = [dim for dim, size in enumerate(sizes) if size > 1]
    moving = [dim for dim in long if strides[dim]]
    if moving != long:
        found.add("zero-stride")
    order = sorted(moving, key=lambda dim: -strides[dim])
    if order != moving:
        last = len(sizes) in (4, 5) and order == [dim for dim in channels_last(len(sizes)) if dim in moving]
        found.add("channels-last" if last else "transposed")
    reach = 1
    for dim in reversed(order):
        if strides[dim] != reach:
            found.add("stepped" if strides[dim] > reach else "overlapping")
        reach += (sizes[dim] - 1) * strides[dim]
    return frozenset(found or {"contiguous"})
