"""Operators that copy elements to other places: joining, repeating, rolling, flipping and shuffling."""

import math

from difftest.core import dtypes
from difftest.core.case import InputRef
from difftest.core.strides import Shape
from difftest.strategies import operands
from difftest.strategies.draw import Arguments, Draw
from difftest.strategies.rules import minor, rule

_MOST_REPEATED = 60_000
_MOST_COMBINED = 4096  # eager lists every tuple, and then keeps the ordered ones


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


@minor("vstack", along=0)
@minor("hstack column_stack", along=1)
@minor("dstack", along=2)
def stack_as_numpy(d: Draw, along: int) -> Arguments:
    """Tensors that lack the dimension `along` gain it, so they must be alike."""
    count = operands.list_length(d, "tensors", most=9)
    shape = d.shape("tensors0", max_rank=4)
    if len(shape) <= max(along, 1):
        return {"tensors": _items(d, [shape] * count)}
    sizes = operands.piece_sizes(d, shape[along], [None] * count)
    return {"tensors": _items(d, [operands.resized(shape, along, size) for size in sizes])}


@minor("block_diag")
def block_diag(d: Draw) -> Arguments:
    count = operands.list_length(d, "tensors", most=5)
    return {"tensors": _items(d, [d.shape(f"tensors{index}", max_rank=2) for index in range(count)])}


@minor("cartesian_prod", min_rank=1)
@minor("meshgrid.indexing", min_rank=0)
def grid(d: Draw, min_rank: int) -> Arguments:
    names = [f"tensors{index}" for index in range(operands.list_length(d, "tensors", most=4))]
    named: Arguments = {"tensors": [d.tensor(name, d.shape(name, min_rank, 1)) for name in names]}
    return named | ({"indexing": d.pick("indexing", ("ij", "xy"))} if d.has("indexing") else {})


@minor("combinations")
def combinations(d: Draw) -> Arguments:
    count = d.pick("r", (1, 2, 2, 3, 4, 0))
    longest = int(_MOST_COMBINED ** (1 / max(count, 1)))
    return {"self": d.tensor("self", (d.size("length", high=longest),)), "r": count}


@minor("_chunk_cat")
def chunk_cat(d: Draw) -> Arguments:
    """Pads each tensor to a multiple of the chunks, as sharded training does with its gradients."""
    count = operands.list_length(d, "tensors", most=5)
    front = d.shape("front", max_rank=2, low=1)
    names = [f"tensors{index}" for index in range(count)]
    items = [d.tensor(name, (*front, *d.shape(name, 1, 2, low=1))) for name in names]
    return {"tensors": items, "dim": len(front), "num_chunks": d.pick("num_chunks", (1, 2, 2, 3, 4, 8))}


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


@minor("tile")
def tile(d: Draw) -> Arguments:
    named = repeat(d)
    return named | {"dims": named["repeats"][d.integer("dims left out", 0, len(named["repeats"])) :]}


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


@minor("flipud", min_rank=1)
@minor("fliplr", min_rank=2)
def mirror(d: Draw, min_rank: int) -> Arguments:
    return {"self": d.tensor("self", d.shape("self", min_rank))}


@minor("rot90")
def rot90(d: Draw) -> Arguments:
    shape = d.shape("self", min_rank=2)
    dims = d.dims("dims", len(shape), least=2)[:2]
    return {"self": d.tensor("self", shape), "k": d.pick("k", (1, 2, 3, 0, -1, -2, 4, 5, -7)), "dims": dims}


@minor("diag", ranks=(1, 2))
@minor("diagflat", ranks=(0, 3))
@rule("diag_embed", ranks=(1, 3))
def onto_diagonal(d: Draw, ranks: tuple[int, int]) -> Arguments:
    d.scale_room(1 / 64)  # a length is squared
    shape = d.shape("self", *ranks)
    offset = d.pick("offset", (0, 0, 1, -1, 2, -2, 5, -9))
    named: Arguments = {"self": d.tensor("self", shape), "offset": offset, "diagonal": offset}
    if d.has("dim1"):
        named["dim1"], named["dim2"] = d.dims("dims", len(shape) + 1, least=2)[:2]
    return named


@minor("channel_shuffle")
def channel_shuffle(d: Draw) -> Arguments:
    groups = d.pick("groups", (1, 2, 2, 3, 4, 8))
    d.scale_room(1 / groups)
    batch, channels, *rest = d.shape("self", min_rank=3)
    return {"self": d.tensor("self", (batch, channels * groups, *rest)), "groups": groups}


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
