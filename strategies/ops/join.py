"""Operators that copy elements to other places: joining, repeating, rolling, flipping and shuffling."""

import math

from difftest.core import dtypes
from difftest.core.case import InputRef
from difftest.core.strides import Shape
from difftest.strategies import operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import rule

_MOST_REPEATED = 60_000


@rule("cat cat.out")
def cat(d: Draw) -> Arguments:
    count = operands.list_length(d, "tensors")
    shape = d.shape("tensors0", min_rank=1)
    dim = d.dim("dim", len(shape))
    hints = [d.recorded_size(f"tensors{index}", dim) for index in range(count)]
    equal = d.flag("pieces are equal", 25)
    sizes = [shape[dim]] * count if equal else operands.piece_sizes(d, shape[dim], hints)
    shapes = [operands.resized(shape, dim, size) for size in sizes]
    # Eager skips a tensor of sizes [0] whatever the rank of the others, and caches start out as one.
    if count > 1 and d.flag("one is skipped", 6):
        shapes[d.integer("skipped", 0, count - 1)] = (0,)
    return {"tensors": _items(d, shapes), "dim": dim}


@rule("stack")
def stack(d: Draw) -> Arguments:
    count = operands.list_length(d, "tensors")
    shape = d.shape("tensors0", max_rank=4)
    return {"tensors": _items(d, [shape] * count), "dim": d.dim("dim", len(shape) + 1)}


def _items(d: Draw, shapes: list[Shape]) -> list[InputRef]:
    first = d.tensor("tensors0", shapes[0])
    odd = d.integer("odd one", 0, len(shapes) - 1)
    dtype = d.dtype if d.dtype in dtypes.FLOAT8 else d.other_dtype("tensors", dtypes.REALS, 20)
    return [first] + [
        d.twin(f"tensors{index}", first, shapes[index], dtype if index == odd else None)
        for index in range(1, len(shapes))
    ]


@rule("repeat")
def repeat(d: Draw) -> Arguments:
    shape = d.shape("self", max_rank=4)
    if isinstance(recorded := d.recorded.get("repeats"), tuple):
        d.recorded["new dims"] = len(recorded) - len(shape)
    rank = len(shape) + d.pick("new dims", (0, 0, 0, 1, 2))
    repeats = [d.size(f"repeats {dim}", recorded=_item(recorded, dim)) for dim in range(rank)]
    most = max(_MOST_REPEATED // max(math.prod(shape), 1), 1)
    return {"self": d.tensor("self", shape), "repeats": operands.at_most(repeats, most)}


def _item(recorded: object, index: int) -> int | None:
    return recorded[index] if isinstance(recorded, tuple) and index < len(recorded) else None


@rule("repeat_interleave.self_int")
def repeat_interleave(d: Draw) -> Arguments:
    repeats = d.pick("repeats", (1, 1, 2, 2, 2, 2, 3, 3, 4, 4, 7, 8, 0))
    d.scale_room(1 / max(repeats, 1))
    shape = d.shape("self")
    dim = d.dim("dim", len(shape)) if shape and d.present("dim", 75) else None
    length = math.prod(shape) if dim is None else shape[dim]
    output_size = length * repeats if d.present("output_size", 30) else None
    return {"self": d.tensor("self", shape), "repeats": repeats, "dim": dim, "output_size": output_size}


@rule("roll")
def roll(d: Draw) -> Arguments:
    shape = d.shape("self")
    dims = d.dims("dims", len(shape), least=0) if shape else ()
    shifts = []
    for index, length in enumerate([shape[dim] for dim in dims] or [math.prod(shape)]):
        recorded = _item(d.recorded.get("shifts"), index)
        shift = d.integer(f"shifts {index}", 0, 2 * length + 1, recorded and abs(recorded))
        shifts.append(-shift if d.flag(f"shifts {index} is negative") else shift)
    return {"self": d.tensor("self", shape), "shifts": shifts, "dims": dims}


@rule("flip")
def flip(d: Draw) -> Arguments:
    shape = d.shape("self")
    return {"self": d.tensor("self", shape), "dims": d.dims("dims", len(shape), least=0)}


@rule("tril triu triu_")
def triangle(d: Draw) -> Arguments:
    shape = d.shape("self", min_rank=2)
    return {"self": d.tensor("self", shape), "diagonal": operands.diagonal_offset(d, "diagonal", *shape[-2:])}


@rule("pixel_shuffle pixel_unshuffle")
def pixel_shuffle(d: Draw) -> Arguments:
    name = "upscale_factor" if d.has("upscale_factor") else "downscale_factor"
    factor = d.pick(name, (1, 2, 2, 2, 3, 4))
    d.scale_room(factor**-2)
    # At rank 5 eager refuses whatever looks channels-last.
    *batch, channels, height, width = d.shape("self", min_rank=3, max_rank=4, low=1)
    if name == "upscale_factor":
        shape = (*batch, channels * factor**2, height, width)
    else:
        shape = (*batch, channels, height * factor, width * factor)
    return {"self": d.tensor("self", shape), name: factor}
