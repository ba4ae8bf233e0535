"""What the rules for neural-network operators share."""

import re
from collections.abc import Collection, Sequence
from typing import Any, TypeVar

import torch

from difftest.core.case import InputRef
from difftest.core.strides import Shape
from difftest.core.text import literals
from difftest.semantics import operators
from difftest.strategies.choices import Rejected
from difftest.strategies.draw import UNBOUNDED, Arguments, Draw
from difftest.strategies.tensor import layouts

Number = TypeVar("Number", int, float)

KERNELS = (1, 2, 2, 2, 3, 3, 3, 3, 3, 4, 5, 7)
STRIDES = (1, 1, 1, 1, 2, 2, 2, 3, 4)
PADDINGS = (0, 0, 0, 1, 1, 1, 2, 3)
DILATIONS = (1, 1, 1, 1, 1, 2, 2, 3)
# The widest window, which is drawn now and then, is as wide as a vision transformer's patches.
_WIDEST = 16


def named_rank(d: Draw) -> int | None:
    """The number of spatial dimensions, if the operator's name gives it: 2 for `avg_pool2d`."""
    found = re.search(r"(\d)d", operators.stem(d.op))
    return int(found[1]) if found else None


def only(d: Draw, allowed: Collection[torch.dtype]) -> None:
    """Rule out main dtypes that probing would let through, though the operator is not meant for them."""
    if d.dtype not in allowed:
        raise Rejected(f"{d.op} is not drawn in {d.dtype}")


def forward_of(d: Draw) -> str:
    return f"aten.{operators.stem(d.op).removesuffix('_backward')}.default"


def size_of(d: Draw, name: str, tensor: str, dim: int, low: int = 0) -> int:
    """A size that the record has at `dim` of its argument `tensor`."""
    return d.size(name, low, recorded=d.recorded_size(tensor, dim))


def follow_rank(d: Draw, name: str, tensor: str, rank: int) -> None:
    """Lean the flag `name` towards whether the record's `tensor` has this rank."""
    if (spec := d.recorded_tensor(tensor)) is not None:
        d.recorded[name] = len(spec.sizes) == rank


def per_dim(d: Draw, name: str, pools: Sequence[Sequence[Number]]) -> tuple[Number, ...]:
    """One number from each pool. Often they are all the same, since fast paths ask for square windows."""
    hints = [leaf for leaf in literals.leaves(d.recorded.get(name)) if leaf is not None]
    if hints:
        d.recorded[f"{name} is uneven"] = len(set(hints)) > 1
    uneven = len(pools) > 1 and d.flag(f"{name} is uneven", 55)
    found: list[Number] = []
    for dim, pool in enumerate(pools):
        if found and not uneven and found[0] in pool:
            found.append(found[0])
            continue
        if hints:
            d.recorded[f"{name} {dim}"] = hints[dim % len(hints)]
        found.append(d.pick(f"{name} {dim}", pool))
    return tuple(found)


def kernel_size(d: Draw, rank: int) -> Shape:
    if isinstance(hint := d.recorded.get("kernel_size"), tuple):
        d.recorded["kernel_size is wide"] = max(hint, default=1) > max(KERNELS)
    wide = rank < 3 and d.flag("kernel_size is wide", 4)
    return per_dim(d, "kernel_size", [range(1, _WIDEST + 1) if wide else KERNELS] * rank)


def spans(kernel: Shape, dilation: Shape) -> Shape:
    """How far each dimension of a dilated window reaches."""
    return tuple((size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True))


def spelled(d: Draw, name: str, values: Shape) -> Shape:
    """`values`, or now and then the one number that stands for all of them."""
    alike = len(values) > 1 and len(set(values)) == 1
    return values[:1] if alike and d.flag(f"{name} is written once", 10) else values


def spatial(d: Draw, tensor: str, lows: Sequence[int], high: int = UNBOUNDED) -> Shape:
    """The last sizes of `tensor`, each at least its `lows`."""
    found = [
        d.size(f"{tensor} size {dim}", max(lows[dim], 1), high, d.recorded_size(tensor, dim))
        for dim in range(-1, -len(lows) - 1, -1)
    ]
    return tuple(reversed(found))


def batch(d: Draw, tensor: str, rank: int, optional: bool = True) -> Shape:
    """The batch size before the channels and `rank` spatial sizes, or nothing for an unbatched input."""
    follow_rank(d, "unbatched", tensor, rank + 1)
    if optional and d.flag("unbatched", 15):
        return ()
    return (size_of(d, "batch", tensor, 0),)


def planes(d: Draw, tensor: str, rank: int, optional: bool = True) -> Shape:
    """The batch and channel sizes before `rank` spatial ones."""
    channels = size_of(d, "channels", tensor, -rank - 1, 1)
    return (*batch(d, tensor, rank, optional), channels)


def optional(
    d: Draw,
    name: str,
    shape: Sequence[int],
    dtype: torch.dtype | None = None,
    allowed: Collection[str] = layouts.ANY,
) -> InputRef | None:
    """The tensor argument `name`, if the operator has one and it is set."""
    return d.tensor(name, shape, dtype, allowed) if d.has(name) and d.present(name) else None


def output_mask(d: Draw, possible: Sequence[Any]) -> tuple[bool, ...]:
    """Which gradients to ask for: at least one, and only of arguments that are set."""
    if isinstance(hint := d.recorded.get("output_mask"), tuple):
        d.recorded.update({f"skips gradient {index}": not wanted for index, wanted in enumerate(hint)})
    mask = [bool(item) and not d.flag(f"skips gradient {index}", 25) for index, item in enumerate(possible)]
    return (mask[0] or not any(mask), *mask[1:])


def with_gradient(d: Draw, named: Arguments, forward: str = "", allowed: Collection[str] = layouts.ANY) -> Arguments:
    """`named`, and for a backward operator also a gradient for what its forward gives on them."""
    if not d.has("grad_output"):
        return named
    output = d.run(forward or forward_of(d), named)[0]
    return named | {"grad_output": d.tensor("grad_output", output.shape, output.dtype, allowed)}
