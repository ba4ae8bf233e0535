"""Steps that the rules of several families share."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from difftest.core import dtypes, strides
from difftest.core.case import Input, InputRef
from difftest.core.record import TensorSpec
from difftest.core.strides import Shape
from difftest.semantics import operators
from difftest.strategies import scalars
from difftest.strategies.draw import Draw

# The long lists are just past where compilers stop fusing a list and kernels start a second launch.
_LIST_LENGTHS = (1, 1, *[2] * 10, *[3] * 6, 4, 4, 5, 6, 8, 9, 17, 33, 65, 129)


def tensor_names(d: Draw) -> list[str]:
    """The operator's required tensor arguments, `out=` ones apart."""
    return [p.name for p in operators.parameters(d.op) if p.type == "Tensor" and not p.keyword_only]


def permutation(d: Draw, name: str, count: int) -> list[int]:
    """The numbers below `count`, in any order."""
    left = list(range(count))
    return [left.pop(d.integer(f"{name} {place}", 0, len(left) - 1)) for place in range(count)]


def resized(shape: Sequence[int], dim: int, size: int) -> Shape:
    """`shape` with another size along `dim`. Rank 0 stays as it is."""
    return tuple(size if index == dim % len(shape) else old for index, old in enumerate(shape))


def length(shape: Sequence[int], dim: int) -> int:
    """The size along `dim`, where rank 0 counts as one element."""
    return shape[dim] if shape else 1


def filled(shape: Sequence[int], dims: Sequence[int] | None) -> Shape:
    """`shape` with no size 0 along `dims`, or along any dimension if there are none."""
    chosen = {dim % max(len(shape), 1) for dim in dims or range(len(shape))}
    return tuple(max(size, 1) if dim in chosen else size for dim, size in enumerate(shape))


def at_most(shape: Sequence[int], elements: int) -> Shape:
    """`shape`, cut down to so many elements. The last dimensions keep their sizes longest."""
    sizes = []
    for size in reversed(shape):
        sizes.append(min(size, elements))
        elements //= max(sizes[-1], 1)
    return tuple(reversed(sizes))


def sizes_argument(d: Draw, name: str, min_rank: int = 0, max_rank: int = 5) -> Shape:
    """Like `Draw.shape`, for an argument that is a list of sizes and not a tensor."""
    sizes = d.recorded.get(name)
    if isinstance(sizes, tuple) and all(type(size) is int and size >= 0 for size in sizes):
        d.recorded[name] = TensorSpec(d.dtype, sizes, strides.dense(sizes))
    return d.shape(name, min_rank, max_rank)


def joint_shape(d: Draw, names: Sequence[str]) -> Shape:
    """The shape that the operands broadcast to."""
    recorded = [spec.sizes for name in names if (spec := d.recorded_tensor(name)) is not None]
    if recorded:
        d.recorded["result"] = np.broadcast_shapes(*recorded)
        d.recorded[f"{names[0]} broadcasts"] = recorded[0] != d.recorded["result"]
    return sizes_argument(d, "result")


def leading(d: Draw, name: str, shape: Shape) -> InputRef:
    """The first operand, which now and then is the one that broadcasts."""
    smaller = name not in d.written and d.flag(f"{name} broadcasts", 15)
    return d.tensor(name, d.broadcast(name, shape) if smaller else shape)


def mixed_dtype(d: Draw, name: str) -> torch.dtype:
    """A dtype for a later operand that promotes with the main one, and fits it if that is written."""
    if d.dtype in dtypes.FLOAT8:
        return d.dtype
    options = [dtype for dtype in d.accepted if dtype in dtypes.REALS]
    if "self" in d.written:
        options = [dtype for dtype in options if torch.can_cast(dtype, d.dtype)]
    if (spec := d.recorded_tensor(name)) is not None and (first := d.recorded_tensor("self")) is not None:
        d.recorded.update({f"{name} is mixed": spec.dtype is not first.dtype, f"{name} dtype": spec.dtype})
    return d.other_dtype(name, options, 25)


def promoted(d: Draw, *operands: Any) -> torch.dtype:
    """The dtype in which eager combines two inputs or numbers."""

    def stand_in(item: Input) -> torch.Tensor:
        return torch.empty((0,) if item.sizes else (), dtype=item.dtype)

    first, second = (stand_in(d[item]) if isinstance(item, InputRef) else item for item in operands)
    return torch.result_type(first, second)


def storable(
    d: Draw, name: str, dtype: torch.dtype | None = None, finite: bool = False, usual: int | None = None
) -> bool | int | float:
    """A number that eager converts to `dtype`, which it refuses to do where that overflows."""
    dtype = dtype or d.dtype
    pool = scalars.pool(dtype, finite)
    if usual is not None:
        pool = (*[usual] * len(pool), *pool)
    if not dtypes.inexact(dtype):
        return d.number(name, pool)
    most = dtypes.limits(dtype).max
    value = d.number(name, pool if finite else (*pool, -most))  # attention masks are filled with the least
    if not (math.isfinite(value) or finite or dtype in dtypes.FLOAT8):
        return value
    return 0.0 if math.isnan(value) else min(max(value, -most), most)


def inexact_dtypes(d: Draw) -> Sequence[torch.dtype]:
    """The complex dtypes if the main dtype is complex, and otherwise the floats."""
    return dtypes.COMPLEX if d.dtype.is_complex else dtypes.FLOATS


def index_dtype(d: Draw, percent: int = 25) -> torch.dtype:
    return torch.int32 if d.flag("indices are int32", percent) else torch.int64


def accumulation_dtype(d: Draw) -> torch.dtype | None:
    """A `dtype=` for a sum or product: one that the input can be cast to whatever its values."""
    if not d.present("dtype", 25):
        return None
    group = inexact_dtypes(d)
    return d.other_dtype("dtype", group if dtypes.inexact(d.dtype) else (*dtypes.INTEGERS, *group), 90)


def channels_last(shape: Sequence[int]) -> list[torch.memory_format]:
    """The channels-last format for this rank, if there is one, listed twice to make it likelier."""
    return {4: [torch.channels_last], 5: [torch.channels_last_3d]}.get(len(shape), []) * 2


def memory_format(d: Draw, shape: Sequence[int]) -> torch.memory_format:
    """A format that says where each element goes, which rules out `preserve_format`."""
    return d.pick("memory_format", [torch.contiguous_format, *channels_last(shape)])


def diagonal_offset(d: Draw, name: str, rows: int, columns: int) -> int:
    """An offset that is mostly near the main diagonal, and sometimes at or past a corner."""
    near = (0, 0, 0, 1, 1, -1, -1, 2, -2)
    return d.pick(name, (*near, columns - 1, 1 - rows, columns + 1, -rows - 1, columns // 2, -(rows // 2)))


def list_length(d: Draw, name: str, most: int = _LIST_LENGTHS[-1]) -> int:
    """How many items the list `name` has. Draw it before the sizes, which make room for it."""
    lengths = [count for count in _LIST_LENGTHS if count <= most]
    if isinstance(recorded := d.recorded.get(name), tuple):
        d.recorded[f"{name} count"] = min(lengths, key=lambda count: abs(count - len(recorded)))
    count = d.pick(f"{name} count", lengths)
    d.scale_room(1 / count)
    return count


def piece_sizes(d: Draw, replaced: int, recorded: Sequence[int | None]) -> list[int]:
    """Sizes that add up along one dimension, so each gets the room of the drawn size that they replace."""
    sizes = [replaced]
    for index, hint in enumerate(recorded):
        d.scale_room(max(sizes[-1], 1))
        sizes.append(d.size(f"piece {index}", recorded=hint))
    return sizes[1:]
